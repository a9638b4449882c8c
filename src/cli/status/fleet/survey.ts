/** The admin endpoints of a fleet, from a list or a source, and the last that each has said. */
import { setMaxListeners } from 'node:events';
import type { Target } from '../../../admin/ask.js';
import type { HttpAddress } from '../../../config/address.js';
import { formatEndpoint } from '../../../config/endpoint.js';
import { followNodes } from '../../../discovery/node-lists.js';
import { openNodeSource } from '../../../discovery/targets.js';
import { sleep } from '../../../runtime/timers.js';
import { named } from '../../../terminal/usage-error.js';
import { timeSpan } from '../../../text/numbers.js';
import { messageOf } from '../../../text/printable.js';
import { fetchStatus } from '../fetch-status.js';
import { readTarget } from '../target.js';
import { type Fleet, type Report, summarize } from './summary.js';

export const MAX_PROCESSES = 1000;
const POLL_MS = 20;

interface Member {
  readonly target: Target;
  report: Report;
  asking?: Promise<void> | undefined;
}

export class Survey {
  readonly #limitMs: number;
  readonly #signal: AbortSignal;
  #members: ReadonlyMap<string, Member> | undefined;
  #fault: string | undefined;
  #stopFollowing: (() => void) | undefined;

  constructor(limitMs: number, signal: AbortSignal) {
    this.#limitMs = limitMs;
    this.#signal = signal;
    setMaxListeners(0, signal);
  }

  get fleet(): Fleet {
    return summarize(
      Array.from(this.#members?.values() ?? [], ({ report }) => report),
      this.#fault,
      Date.now(),
    );
  }

  targetAt(address: string): Target | undefined {
    return this.#members?.get(address)?.target;
  }

  list(targets: readonly Target[]): void {
    const known = this.#members;
    const memberOf = (target: Target): [string, Member] => {
      const address = target.url.replace(/^http:\/\//, '');
      return [address, known?.get(address) ?? { target, report: { address } }];
    };
    this.#members = new Map(targets.slice(0, MAX_PROCESSES).map(memberOf));
    this.#fault =
      targets.length > MAX_PROCESSES ? `only ${MAX_PROCESSES} of its ${targets.length} are shown` : undefined;
  }

  /** Resolves with the first list. `port` replaces the one that the source gives. */
  async follow(typed: string, port: number | undefined): Promise<void> {
    const source = named(() => openNodeSource(typed, ['The source']));
    const urlOf = ({ origin, basePath, hostname }: HttpAddress): string =>
      port === undefined ? origin + basePath : formatEndpoint({ host: hostname, port });
    this.#stopFollowing = followNodes(source, {
      needsHttp: () => true,
      onList: (entries) => this.list(entries.map(({ http }) => readTarget(urlOf(http!)))),
      onFault: (error) => (this.#fault = messageOf(error)),
      onRegistry: ({ reachable }) => reachable && (this.#fault = undefined),
      onUnreadable: () => {},
    });
    const giveUpAt = performance.now() + this.#limitMs;
    while (this.#members === undefined) {
      this.#signal.throwIfAborted();
      if (this.#fault !== undefined || performance.now() > giveUpAt)
        throw new Error(`The source gave no list: ${this.#fault ?? `nothing came within ${timeSpan(this.#limitMs)}`}`);
      await sleep(POLL_MS);
    }
  }

  /** Asks each that is not being asked already, so that a silent one holds up no other. */
  async refresh(): Promise<void> {
    await Promise.all(Array.from(this.#members!.values(), (member) => (member.asking ??= this.#ask(member))));
  }

  stop(): void {
    this.#stopFollowing?.();
  }

  async #ask(member: Member): Promise<void> {
    const { address } = member.report;
    member.report = await fetchStatus(member.target, this.#limitMs, this.#signal).then(
      (status) => ({ address, status }),
      (error: unknown) => ({ address, problem: messageOf(error) }),
    );
    member.asking = undefined;
  }
}
