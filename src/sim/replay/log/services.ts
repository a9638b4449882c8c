/** A proxy's log may hold the traffic of several services, whose nodes and capacities must not be taken for one fleet's. */
import { FileError } from '../../../config/files/read.js';
import { counted } from '../../../text/numbers.js';
import { shown } from '../../../text/shown.js';
import type { Entry } from './entry.js';
import { MAX_NAMES, ownCopy } from './request-log.js';

const MAX_LISTED = 10;

export class Services {
  readonly #wanted: string | undefined;
  readonly #requests = new Map<string, number>();
  /** By listener. A request that it has turned down names none, and is taken for one more of the same. */
  readonly #lastCluster = new Map<string, string>();

  constructor(wanted: string | undefined) {
    this.#wanted = wanted;
  }

  /** Returns whether the request is to be replayed. */
  note({ listener, cluster }: Entry): boolean {
    if (listener !== undefined && cluster !== undefined && this.#lastCluster.get(listener) !== cluster)
      setWithinLimit(this.#lastCluster, listener, ownCopy(cluster));
    const service = cluster ?? (listener && (this.#lastCluster.get(listener) ?? listener));
    if (service) setWithinLimit(this.#requests, service, (this.#requests.get(service) ?? 0) + 1);
    return this.#wanted === undefined || service === this.#wanted;
  }

  /** For once all has been read. */
  requireOne(path: string): void {
    const clusters = new Set(this.#lastCluster.values());
    const all = [...this.#requests].filter(([name]) => clusters.has(name) || !this.#lastCluster.has(name));
    if (this.#wanted === undefined ? all.length <= 1 : this.#requests.has(this.#wanted)) return;
    const listed = all
      .sort(([, a], [, b]) => b - a)
      .slice(0, MAX_LISTED)
      .map(([name, count]) => `${shown(name)} (${counted(count, 'request')})`)
      .join(', ');
    throw new FileError(
      this.#wanted === undefined
        ? `${path} has the traffic of ${all.length} services. Choose one with --service: ${listed}`
        : `${path} has no service ${shown(this.#wanted)}. It names ${listed || 'none'}`,
    );
  }
}

function setWithinLimit<Value>(map: Map<string, Value>, key: string, value: Value): void {
  if (map.has(key)) map.set(key, value);
  else if (map.size < MAX_NAMES) map.set(ownCopy(key), value);
}
