/** The nodes on which one route fails more than on the others. Its calls avoid them, but for a trial now and then. */
import { Backoff, type BackoffSettings } from '../../policy/breaker/backoff.js';
import type { FailureEvidence } from '../../policy/breaker/failure-detector.js';
import { OutlierDetector, PeerRecord } from '../../policy/breaker/outlier-detector.js';
import type { Node } from './node.js';

interface Ban {
  openMs: number;
  until: number;
}

export class RouteHealth {
  readonly #peers = new PeerRecord();
  readonly #detectors = new WeakMap<Node, OutlierDetector>();
  /** These outlast a ban, so that a route that keeps relapsing stays away for longer. */
  readonly #backoffs = new WeakMap<Node, Backoff>();
  readonly #bans = new Map<Node, Ban>();

  /** The nodes to avoid now, if there are any. */
  avoided(now: number): Node[] | undefined {
    if (this.#bans.size === 0) return undefined;
    const nodes: Node[] = [];
    for (const [node, { until }] of this.#bans) {
      if (node.isUnlisted) this.#bans.delete(node);
      else if (now < until) nodes.push(node);
    }
    return nodes;
  }

  /** One call at a time is the trial. */
  noteSent(node: Node, now: number): void {
    const ban = this.#bans.size === 0 ? undefined : this.#bans.get(node);
    if (ban !== undefined && now >= ban.until) ban.until = now + ban.openMs;
  }

  noteSuccess(node: Node, now: number): void {
    this.#detectorOf(node).record('success', 'in-service', 0, 0, now);
    if (this.#bans.size > 0 && this.#bans.delete(node)) this.#backoffs.get(node)!.noteServing(now);
  }

  /** Returns the evidence if the route should now avoid the node, and did not before. */
  noteFailure(node: Node, now: number): FailureEvidence | undefined {
    const detector = this.#detectorOf(node);
    const cause = detector.record('failure', 'in-service', 0, 0, now);
    const ban = this.#bans.get(node);
    if (ban !== undefined) ban.until = now + (ban.openMs = this.#backoffs.get(node)!.goOut(now));
    // With `no-success`, it may fail everywhere.
    return ban === undefined && cause === 'failing' ? detector.evidence('in-service', now) : undefined;
  }

  /** Returns for how long. */
  ban(node: Node, settings: Required<BackoffSettings>, now: number): number {
    const backoff = this.#backoffs.get(node) ?? new Backoff(settings);
    this.#backoffs.set(node, backoff);
    const openMs = backoff.goOut(now);
    this.#bans.set(node, { openMs, until: now + openMs });
    this.#detectorOf(node).clear();
    return openMs;
  }

  #detectorOf(node: Node): OutlierDetector {
    let detector = this.#detectors.get(node);
    if (detector === undefined) this.#detectors.set(node, (detector = new OutlierDetector(this.#peers, false)));
    return detector;
  }
}
