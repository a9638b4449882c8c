/** What a scheduler starts, and the event loop on which it does. */

export interface Startable {
  /** How long such work usually takes, or 0 if that is not known yet. */
  readonly usualMs: number;
  /** Whether it has been started and has more to do. */
  readonly isAtWork: boolean;
  start(): void;
}

/** Its time is real even where a test has faked the timers. */
export interface EventLoop {
  now(): number;
  /** How long it has had nothing to do, in all. */
  idleMs(): number;
  nextTurn(run: () => void): void;
  afterPromises(run: () => void): void;
  after(delayMs: number, run: () => void): void;
}
