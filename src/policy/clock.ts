/** Time and chance, as the control sees them. Production and the simulator each supply their own. */

export interface Timer {
  cancel(): void;
}

export interface Clock {
  /** Milliseconds since some fixed moment. Never goes back, whatever the wall clock does. */
  now(): number;
  /**
   * For something that a caller awaits: the process stays alive until it fires. It keeps no async context. Giving `now`
   * spares a reading of the time.
   */
  setTimer(delayMs: number, fire: () => void, now?: number): Timer;
  /** For our own housekeeping: never keeps the process alive. */
  setBackgroundTimer(delayMs: number, fire: () => void): Timer;
}

/** Draws a number from 0 up to, but not including, 1. */
export type Random = () => number;
