/** Everything that one caller knows about one node. `NodeSet` changes it. */
import type { Address } from '../../config/address.js';
import { Backoff } from '../../policy/breaker/backoff.js';
import type { Timer } from '../../policy/clock.js';
import { byThresholds, type FailureDetector, type Standing } from '../../policy/breaker/failure-detector.js';
import { OutlierDetector, type PeerRecord } from '../../policy/breaker/outlier-detector.js';
import { zeroPerOutcome } from '../../policy/outcomes.js';
import type { SlowStart } from '../../policy/breaker/slow-start.js';
import { TripRule } from '../../policy/breaker/trip-rule.js';
import { Latency } from '../../policy/limit/latency.js';
import { NodeLoad } from '../balancer/node-load.js';
import type { NodeEvent, OutCause } from '../events.js';
import type { ControlSettings, HasChanged } from '../settings.js';

export type Life =
  | { readonly state: 'in-service' }
  /** `rest` runs while the node sits out its back-off. */
  | { readonly state: 'out'; readonly cause: OutCause; rest: Timer | undefined }
  | { readonly state: 'trial' }
  | { readonly state: 'ramping'; readonly ramp: SlowStart };

export const TRIALS_AT_ONCE = 2;

export class Node {
  /** Its `id` never changes, but its credentials may. */
  address: Address;
  readonly latency = new Latency();
  readonly load = new NodeLoad();
  detector: FailureDetector | undefined;
  backoff!: Backoff;
  #maxTrials = TRIALS_AT_ONCE;
  readonly outcomes = zeroPerOutcome();
  life: Life = { state: 'in-service' };
  /** Grows each time the node goes out, so that news from before can be told apart. */
  generation = 0;
  /** Whether enough others were serving when it was listed, so that it can ramp up. */
  joinsPeers = false;
  /** In use without the registry's latest word for it. */
  isKept = false;
  /** It has left, died or fallen silent since it last came back. */
  isGone = false;
  /** Runs while it is the last node, is in use though it is draining, and keeps saying so. */
  notice: Timer | undefined;
  running = 0;
  /** The routes that have failed on it since its last success. */
  readonly failedRoutes = new Set<object>();
  removals = 0;
  trials = 0;

  lastSentAt = -Infinity;
  /** Whether a heartbeat has shown that it has a guard. */
  isGuarded = false;
  /** When it last answered anything. */
  lastAnswerAt = -Infinity;
  /** When it last gave an answer that would have carried a notice, and so stands in for a heartbeat. */
  lastNewsAt = -Infinity;
  /** When the first attempt since its last answer was sent. */
  owesAnswerSince = Infinity;
  /** When its last heartbeat was sent. */
  askedAt = 0;

  constructor(address: Address, settings: ControlSettings, record: PeerRecord) {
    this.address = address;
    this.configure(settings, record, () => true);
  }

  configure(settings: ControlSettings, record: PeerRecord, hasChanged: HasChanged): void {
    const { trip } = settings;
    // Metered recovery counts a node on trial as a whole node, and admits calls for it.
    this.#maxTrials = settings.recovery ? Infinity : TRIALS_AT_ONCE;
    if (hasChanged('backoff')) this.backoff = new Backoff(settings.backoff);
    if (!hasChanged('trip')) return;
    if (typeof trip === 'object') this.detector = byThresholds(new TripRule(trip));
    else this.detector = trip === false ? undefined : new OutlierDetector(record, trip === 'serving-peers');
  }

  get weight(): number {
    return this.address.weight ?? 1;
  }

  get zone(): string | undefined {
    return this.address.zone;
  }

  /** For a node that is usable. */
  get standing(): Standing {
    return this.life.state as Standing;
  }

  get isUsable(): boolean {
    return this.life.state !== 'out';
  }

  get isUnlisted(): boolean {
    return this.life.state === 'out' && this.life.cause === 'unlisted';
  }

  /** An operator has taken it out, and only an operator brings it back. */
  get isHeld(): boolean {
    return this.life.state === 'out' && this.life.cause === 'held';
  }

  /** What answers at its address may be another service, so only the registry can bring it back. */
  get isLost(): boolean {
    return this.isKept && this.isGone;
  }

  get isLeaving(): boolean {
    return this.notice !== undefined;
  }

  /** The numbers behind its going out. Ask before its detector is cleared. */
  groundsFor(cause: OutCause, now: number): Pick<NodeEvent, 'evidence' | 'silentMs'> {
    const { detector, owesAnswerSince } = this;
    if (cause === 'silent') return { silentMs: now - Math.min(owesAnswerSince, this.askedAt) };
    if (detector === undefined || (cause !== 'failing' && cause !== 'no-success')) return {};
    return { evidence: detector.evidence(this.standing, now) };
  }

  get hasRoom(): boolean {
    return this.isUsable && (this.life.state !== 'trial' || this.running < this.#maxTrials);
  }
}
