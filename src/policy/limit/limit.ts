/** A cap on the attempts or requests in flight, which is learned from how they fare. Both sides use it. */
import type { Sample } from './samples.js';

export interface ConcurrencyLimit {
  /** `Infinity` while nothing is held back. Below 1 it paces: one attempt, then a pause. */
  readonly size: number;
  /** Whether it is so small that overload no longer explains a timeout. */
  readonly isAtFloor: boolean;
  readonly lastSentAt: number;
  /** Smoothed over the last few answers. */
  readonly latencyMs: number;
  /** The lowest that latency has steadily been, or `Infinity` before any answer. */
  readonly lowestMs: number;
  /** Latency above this is evidence of queueing. */
  readonly queueingMs: number;

  hasRoom(running: number): boolean;
  /** How long to wait after an attempt that took `latencyMs`. */
  pauseMs(latencyMs: number): number;
  /** Whether a later attempt came back quickly. Then this one met no queue, however long it takes. */
  isOvertaken(sample: Sample): boolean;

  /** Here and below, `running` includes the attempt in question. */
  noteSent(running: number, now: number): Sample;
  /** For every attempt, however it ended. */
  noteEnded(sample: Sample): void;
  /** `shortForMs` is how long calls have been finding no room anywhere, or 0. */
  noteAnswer(sample: Sample, running: number, shortForMs: number, now: number): void;
  noteRefusal(sample: Sample, running: number, now: number): void;
  noteTimeout(sample: Sample, running: number, now: number): void;

  /** For a caller, which knows its timeout. */
  setTimeoutMs(timeoutMs: number): void;
  /** For a server, which can only see that a caller waits no longer than this. */
  notePatience(patienceMs: number): void;
  /** Starts small, for a node that has come back. */
  restart(now: number): void;
  lift(): void;
}
