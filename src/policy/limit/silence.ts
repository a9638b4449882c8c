/**
 * What the order of a route's answers shows before their latency can. A queue delays every call, so a call that a later
 * one has overtaken met no queue, however long it takes.
 */

/** What is noted about a call when it is sent. */
export interface Sample {
  sentAt: number;
  /** Counts from 1, in the order of sending. */
  readonly number: number;
  /** The calls in flight then, this one included. For a limit that paces, its size. */
  readonly load: number;
  /** The size of the limit then. */
  readonly size: number;
}

/** Fewer in a row may be the tail of a healthy route. */
const IN_A_ROW = 3;
/** On a busy route that many come by chance. So nothing may have been answered for this share of the time that they had. */
const SILENT_SHARE = 0.25;

export class Silence {
  sent = 0;
  #lastAnswered = 0;
  #lastQuick = 0;
  #slowSince = 0;
  #lost = 0;
  #silentSince = 0;

  /** Whether a call has been lost since the last answer. */
  get hasLost(): boolean {
    return this.#lost > 0;
  }

  get hasLostSeveral(): boolean {
    return this.#lost >= IN_A_ROW;
  }

  /** The time for which calls have been under way with no answer that came in time. */
  lastedMs(now: number): number {
    return now - this.#silentSince;
  }

  /** For a call that has been lost after `afterMs`. */
  isTotal(afterMs: number, now: number): boolean {
    return this.hasLostSeveral && this.lastedMs(now) > SILENT_SHARE * afterMs;
  }

  /** How long the last several calls have all gone without a quick answer, or 0. */
  slowForMs(now: number): number {
    return this.sent - this.#lastQuick >= IN_A_ROW ? now - this.#slowSince : 0;
  }

  send(load: number, size: number, now: number): Sample {
    if (this.sent === this.#lastAnswered) this.#silentSince = now;
    if (this.sent === this.#lastQuick) this.#slowSince = now;
    return { sentAt: now, number: ++this.sent, load, size };
  }

  noteAnswer({ number, sentAt }: Sample, isQuick: boolean, isInTime: boolean, now: number): void {
    if (isInTime) this.#silentSince = now;
    this.#lost = 0;
    this.#lastAnswered = Math.max(this.#lastAnswered, number);
    if (!isQuick || number <= this.#lastQuick) return;
    this.#lastQuick = number;
    this.#slowSince = sentAt;
  }

  /** Its silence was meant, so the route has been slow for no longer than the calls after it. */
  excuse({ sentAt }: Sample): void {
    this.#slowSince = Math.max(this.#slowSince, sentAt);
  }

  wasOvertaken({ number }: Sample): boolean {
    return number <= this.#lastAnswered;
  }

  /** Returns whether it counts, which it does not if it was overtaken. */
  noteLost(sample: Sample): boolean {
    if (this.wasOvertaken(sample)) return false;
    this.#lost++;
    return true;
  }

  forget(): void {
    this.#lost = 0;
  }
}
