/**
 * Decides when a node's failures are its own fault, with no failure rate to set. Every test asks the same question:
 * how unlikely is this evidence if the node is as good as the others? Evidence is in nats, so 12 means odds of about
 * e^-12, or 6 in a million.
 */
import type { FailureCause, FailureDetector, FailureEvidence, Result, Standing } from './failure-detector.js';

/** A node in service must be without any success for this long, or for two of its answers, before that alone takes it out. */
const NO_SUCCESS_MS = 2000;
const AGAINST_PEERS_NATS = 12;
const AGAINST_PEERS_MIN_FAILURES = 5;
/** A node is suspected only while its failure rate exceeds its peers' by this share of what they get right. */
const CLEARLY_MORE = 0.15;

/** What a run of failures must reach to send a node out. A node that was just out gets less benefit of the doubt. */
const RUNS = {
  trial: { nats: 3, failures: 1 },
  ramping: { nats: 9, failures: 3 },
  'in-service': { nats: 12, failures: 10 },
} as const;

/** The usual length of a run of failures is averaged over about this many successes. */
const USUAL_RUN_SAMPLES = 100;

/** The results of all of a cluster's nodes, against which each is judged. */
export class PeerRecord {
  calls = 0;
  failures = 0;
  /** The node that succeeded last, and when. */
  lastServer: OutlierDetector | undefined;
  lastServedAt = -Infinity;
  #usualRun = 0;
  #runs = 0;

  /**
   * The failure rate of a fleet that works, from the runs of failures that ended in a success: runs average
   * p / (1 - p). An outage is a run that never ends that way, so it teaches nothing.
   */
  get usualFailureRate(): number {
    return this.#usualRun / (this.#usualRun + 1);
  }

  noteRunEnded(failures: number): void {
    this.#runs = Math.min(this.#runs + 1, USUAL_RUN_SAMPLES);
    this.#usualRun += (failures - this.#usualRun) / this.#runs;
  }
}

/** A node's results since its first unexplained failure, and where the fleet's counts stood just before it. */
interface Suspicion {
  calls: number;
  failures: number;
  readonly fleetCalls: number;
  readonly fleetFailures: number;
}

export class OutlierDetector implements FailureDetector {
  readonly #fleet: PeerRecord;
  readonly #needsServingPeer: boolean;
  #suspicion: Suspicion | undefined;
  #run = 0;
  #runSince = 0;
  /** The fleet's counts when the run began, plus this node's own part since. */
  #notPeers = { calls: 0, failures: 0 };

  /**
   * With `needsServingPeer`, a run of failures counts only while another node succeeds. That is for calls that come from
   * many clients, where a fleet that fails everything may only be hearing from one client with bad requests.
   */
  constructor(fleet: PeerRecord, needsServingPeer: boolean) {
    this.#fleet = fleet;
    this.#needsServingPeer = needsServingPeer;
  }

  record(result: Result, standing: Standing, _: number, usualMs: number, now: number): FailureCause | undefined {
    if (result === 'failure') return this.#noteFailure(standing, Math.max(NO_SUCCESS_MS, 2 * usualMs), now);
    if (result === 'success') this.#noteSuccess(now);
    else this.#noteNoSuccess(now);
    return undefined;
  }

  #noteSuccess(now: number): void {
    this.#fleet.lastServer = this;
    this.#fleet.lastServedAt = now;
    this.#fleet.calls++;
    this.#fleet.noteRunEnded(this.#run);
    this.#run = 0;
    if (this.#suspicion === undefined) return;
    this.#suspicion.calls++;
    if (this.#natsAgainst(this.#suspicion) === undefined) this.#suspicion = undefined;
  }

  /** Counts a failure. A node in service goes out for a run of them only once the run has lasted `patienceMs`. */
  #noteFailure(standing: Standing, patienceMs: number, now: number): FailureCause | undefined {
    const fleet = this.#fleet;
    const suspicion = (this.#suspicion ??= {
      calls: 0,
      failures: 0,
      fleetCalls: fleet.calls,
      fleetFailures: fleet.failures,
    });
    this.#noteNoSuccess(now);
    for (const counts of [fleet, suspicion, this.#notPeers]) {
      counts.calls++;
      counts.failures++;
    }

    const evidence = this.#natsAgainst(suspicion);
    if (evidence === undefined) this.#suspicion = undefined;
    else if (evidence >= AGAINST_PEERS_NATS && suspicion.failures >= AGAINST_PEERS_MIN_FAILURES) return 'failing';

    if (this.#needsServingPeer && (fleet.lastServer === this || now - fleet.lastServedAt > patienceMs))
      return undefined;
    const { nats, failures } = RUNS[standing];
    if (this.#run < failures || -this.#run * Math.log(this.#expectedFailureRate) < nats) return undefined;
    if (standing !== 'in-service') return 'failing';
    return now - this.#runSince >= patienceMs ? 'no-success' : undefined;
  }

  /** Lengthens the run without blaming the node, as for a timeout that overload can explain. */
  #noteNoSuccess(now: number): void {
    if (this.#run++ > 0) return;
    this.#runSince = now;
    this.#notPeers = { calls: this.#fleet.calls, failures: this.#fleet.failures };
  }

  /** What speaks against the node now: its suspicion where that goes back further than its run of failures. */
  evidence(_: Standing, now: number): FailureEvidence {
    const suspicion = this.#suspicion;
    if (suspicion === undefined || suspicion.failures <= this.#run) {
      const peerFailureRate = this.#peerRateSince(this.#notPeers.calls, this.#notPeers.failures);
      return { calls: this.#run, failures: this.#run, peerFailureRate, withoutSuccessMs: now - this.#runSince };
    }
    const { calls, failures, fleetCalls, fleetFailures } = suspicion;
    return { calls, failures, peerFailureRate: this.#peerRateSince(fleetCalls + calls, fleetFailures + failures) };
  }

  clear(): void {
    this.#suspicion = undefined;
    this.#run = 0;
  }

  /** Where one client's bad requests fail on every node, a peer's odd success says little about this node's run. */
  get #expectedFailureRate(): number {
    const { usualFailureRate } = this.#fleet;
    if (!this.#needsServingPeer) return usualFailureRate;
    return Math.max(usualFailureRate, this.#peerRateSince(this.#notPeers.calls, this.#notPeers.failures) ?? 0);
  }

  #peerRateSince(calls: number, failures: number): number | null {
    const fleet = this.#fleet;
    return fleet.calls === calls ? null : (fleet.failures - failures) / (fleet.calls - calls);
  }

  /**
   * The G-test's log-likelihood ratio for "this node fails more than its peers did over the same span". Peers are
   * taken from the same span so that errors which begin everywhere at once single out nobody. Returns nothing when
   * the node is not clearly worse.
   */
  #natsAgainst({ calls, failures, fleetCalls, fleetFailures }: Suspicion): number | undefined {
    const peerCalls = this.#fleet.calls - fleetCalls - calls;
    const peerFailures = this.#fleet.failures - fleetFailures - failures;
    const peerRate = peerCalls === 0 ? 0 : peerFailures / peerCalls;
    if (failures / calls <= peerRate + CLEARLY_MORE * (1 - peerRate)) return undefined;
    const together = logLikelihood(failures + peerFailures, calls + peerCalls);
    return logLikelihood(failures, calls) + logLikelihood(peerFailures, peerCalls) - together;
  }
}

function logLikelihood(failures: number, calls: number): number {
  const term = (count: number): number => (count === 0 ? 0 : count * Math.log(count / calls));
  return term(failures) + term(calls - failures);
}
