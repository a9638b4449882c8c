/**
 * The three phases in which a server leaves without losing a call. Nothing here waits for a registry.
 *
 *   notice: still serving, and telling every caller to go elsewhere
 *   finish: no longer listening, refusing what still arrives, and completing what runs
 *   stopped: whatever was left at the deadline has been cut
 */
import type { Clock } from '../policy/clock.js';
import { milliseconds, type OptionPath, requireOrder, type Rules } from '../config/options.js';

/** A default gives way where it would contradict an option that is set. */
export interface DrainSettings {
  /** The shortest notice. At least 0 ms. Default 2000, and 10,000 inside Kubernetes. */
  minNoticeMs?: number;
  /** The longest notice, however long requests keep coming. At least `minNoticeMs`. Default 8000, and 15,000 inside Kubernetes. */
  maxNoticeMs?: number;
  /** When to cut what is left, from the start of the drain. At least `maxNoticeMs`. Default 25,000. */
  deadlineMs?: number;
}

export const DRAIN_RULES: Rules<DrainSettings> = {
  minNoticeMs: milliseconds(0),
  maxNoticeMs: milliseconds(0),
  deadlineMs: milliseconds(0),
};

/** Defaults give way to the options that were set, so that setting one alone never contradicts the others. */
export function resolveDrain(given: DrainSettings, inKubernetes: boolean, path: OptionPath): Required<DrainSettings> {
  // An ingress can hear this late even of a quiet pod.
  const [usualMin, usualMax] = inKubernetes ? [10_000, 15_000] : [2000, 8000];
  const noticeWithinDeadline = 0.6 * (given.deadlineMs ?? Infinity);
  const maxNoticeMs = given.maxNoticeMs ?? Math.max(given.minNoticeMs ?? 0, Math.min(usualMax, noticeWithinDeadline));
  const minNoticeMs = given.minNoticeMs ?? Math.min(usualMin, maxNoticeMs);
  const deadlineMs = given.deadlineMs ?? Math.max(25_000, maxNoticeMs + 10_000);
  requireOrder(path, ['minNoticeMs', minNoticeMs], ['maxNoticeMs', maxNoticeMs]);
  // An error names an option that was set. A default maxNoticeMs passes the deadline only where it is minNoticeMs.
  const longestNotice = given.maxNoticeMs === undefined ? 'minNoticeMs' : 'maxNoticeMs';
  requireOrder(path, [longestNotice, maxNoticeMs], ['deadlineMs', deadlineMs]);
  return { minNoticeMs, maxNoticeMs, deadlineMs };
}

export const DRAIN_PHASES = ['serving', 'notice', 'finish', 'stopped'] as const;

export type DrainPhase = (typeof DRAIN_PHASES)[number];

export interface PhaseEvent {
  readonly phase: DrainPhase;
  /** Since the drain began. */
  readonly afterMs: number;
  /** With the phase `stopped`. */
  readonly cut?: Cut;
}

export interface Cut {
  /** Responses that had not been sent in full. */
  readonly requests: number;
  /** Upgraded connections, such as WebSockets, that were still open. */
  readonly upgrades: number;
}

export interface DrainReport {
  /** From the start of the drain to its end. */
  readonly durationMs: number;
  /** How much of that was the notice. */
  readonly noticeMs: number;
  /** Requests that came after the notice and were refused. */
  readonly refused: number;
  /** What was still open at the deadline. */
  readonly cut: Cut;
}

/** What a drain needs from a server. */
export interface DrainTarget {
  stopListening(): void;
  /** Closes the connections that had been silent for long enough by `heardUntil`. Returns whether none is left. */
  closeIdle(heardUntil: number): boolean;
  cutAll(): Cut;
}

/** The notice goes on until no request has come for this long, which is one period of a cluster's heartbeat. */
const QUIET_MS = 1000;
const POLL_MS = 25;

export class Drain {
  readonly #settings: Required<DrainSettings>;
  readonly #clock: Clock;
  readonly #target: DrainTarget;
  readonly #onPhase: (event: PhaseEvent) => void;
  #phase: DrainPhase = 'serving';
  #lastRequestAt = -Infinity;
  #refused = 0;
  #skipsNotice = false;
  #awaited = 0;

  constructor(
    settings: Required<DrainSettings>,
    clock: Clock,
    target: DrainTarget,
    onPhase: (event: PhaseEvent) => void,
  ) {
    this.#settings = settings;
    this.#clock = clock;
    this.#target = target;
    this.#onPhase = onPhase;
  }

  get phase(): DrainPhase {
    return this.#phase;
  }

  /** The requests that came after the notice. */
  get refused(): number {
    return this.#refused;
  }

  /** Whether to serve a request that has just arrived. */
  admits(): boolean {
    if (this.#phase === 'serving') return true;
    if (this.#phase === 'notice') this.#lastRequestAt = this.#clock.now();
    else this.#refused++;
    return this.#phase === 'notice';
  }

  /** How many pieces of work it waits for, beside its connections. */
  get awaited(): number {
    return this.#awaited;
  }

  /** For work that no connection shows. The drain waits, up to its deadline, until the returned function is called. */
  awaitWork(): () => void {
    let isAwaited = true;
    this.#awaited++;
    return () => {
      if (isAwaited) this.#awaited--;
      isAwaited = false;
    };
  }

  /** For a handler whose caller has left. Some never answer then, so after a drain's whole time it is given up. */
  awaitOrphan(onGivenUp?: () => void): () => void {
    const letGo = this.awaitWork();
    const timer = this.#clock.setBackgroundTimer(this.#settings.deadlineMs, () => (letGo(), onGivenUp?.()));
    return () => (timer.cancel(), letGo());
  }

  skipNotice(): void {
    this.#skipsNotice = true;
  }

  /** Call once. */
  start(done: (report: DrainReport) => void): void {
    const startedAt = this.#clock.now();
    let noticeMs = 0;
    // After a stall, timers fire before waiting requests are read. So silence is only known up to the step before.
    let heardUntil = startedAt;
    let steppedAt = startedAt;
    const step = (): void => {
      const now = this.#clock.now();
      const durationMs = now - startedAt;
      if (this.#phase === 'notice' && this.#isNoticeOver(startedAt, heardUntil, now)) {
        noticeMs = durationMs;
        this.#target.stopListening();
        this.#enter({ phase: 'finish', afterMs: durationMs });
      }
      if (
        this.#phase === 'finish' &&
        ((this.#target.closeIdle(heardUntil) && this.#awaited === 0) || durationMs >= this.#settings.deadlineMs)
      ) {
        const cut = this.#target.cutAll();
        this.#enter({ phase: 'stopped', afterMs: durationMs, cut });
        const end = (): void => done({ durationMs, noticeMs, refused: this.#refused, cut });
        // Those that were cut hear of it a turn or two later, and an exit must not come before their records.
        return cut.requests === 0 ? end() : void this.#clock.setTimer(POLL_MS, end);
      }
      // A connection that came during a stall takes one turn to accept, and another to read.
      heardUntil = now - steppedAt > 2 * POLL_MS ? steppedAt : now;
      steppedAt = now;
      this.#clock.setTimer(POLL_MS, step);
    };
    this.#enter({ phase: 'notice', afterMs: 0 });
    step();
  }

  #isNoticeOver(startedAt: number, heardUntil: number, now: number): boolean {
    const { minNoticeMs, maxNoticeMs } = this.#settings;
    if (this.#skipsNotice || now - startedAt >= maxNoticeMs) return true;
    return heardUntil - startedAt >= minNoticeMs && heardUntil - this.#lastRequestAt >= QUIET_MS;
  }

  #enter(event: PhaseEvent): void {
    this.#phase = event.phase;
    this.#onPhase(event);
  }
}
