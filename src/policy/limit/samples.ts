/** The order in which a node's attempts are sent and come back, which shows a queue before latency does. */

/** What is noted about an attempt when it is sent. */
export interface Sample {
  sentAt: number;
  readonly number: number;
  /** The attempts in flight then, this one included. For a window that paces, its size. */
  readonly load: number;
  /** Its load, less the attempts that it is known not to wait for. */
  lineLength: number;
}

const STALL_ATTEMPTS = 4;

export class Samples {
  lastSentAt = -Infinity;
  #sent = 0;
  /** The highest number of an attempt that has ended, and about when the one after it was sent. */
  #lastEnded = 0;
  #unansweredSince = 0;
  #quickSentAt = -Infinity;

  /** How long the last several attempts have all gone unanswered, or 0. */
  stalledForMs(now: number): number {
    return this.#sent - this.#lastEnded >= STALL_ATTEMPTS ? now - this.#unansweredSince : 0;
  }

  /** Whether a later attempt came back quickly. Then this one met no queue, however long it takes. */
  isOvertaken({ sentAt }: Sample): boolean {
    return sentAt < this.#quickSentAt;
  }

  send(load: number, now: number): Sample {
    if (this.#sent === this.#lastEnded) this.#unansweredSince = now;
    this.lastSentAt = now;
    return { sentAt: now, number: ++this.#sent, load, lineLength: load };
  }

  noteEnded({ number, sentAt }: Sample): void {
    if (number <= this.#lastEnded) return;
    this.#lastEnded = number;
    this.#unansweredSince = sentAt;
  }

  noteQuick({ sentAt }: Sample): void {
    this.#quickSentAt = Math.max(this.#quickSentAt, sentAt);
  }

  forgetUnanswered(): void {
    this.#lastEnded = this.#sent;
  }
}
