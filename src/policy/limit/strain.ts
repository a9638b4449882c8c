/**
 * How a limited route has fared over about the last timeout. A pause of a node makes calls late for a moment, and a slow
 * route always loses a few. Only overload keeps calls waiting, latency at its target and calls too late, all at once.
 */
import { ALIKE } from './rounds.js';

/** A route with few calls is judged by about its last five. */
const MAX_WEIGHT = 0.2;
/** The shares of its calls past which calls keep coming too late, and keep waiting. */
const LATE_SHARE = 0.05;
const HELD_SHARE = 0.7;

export class Strain {
  latencyMs = 0;
  #lateShare = 0;
  #heldShare = 0;
  #notedAt = 0;

  get isLate(): boolean {
    return this.#lateShare > LATE_SHARE;
  }

  /** For each call that ends. `isHeld` says whether others are waiting for its place. */
  note(latencyMs: number, isHeld: boolean, timeoutMs: number, now: number): void {
    const weight = Math.min(MAX_WEIGHT, (now - this.#notedAt) / timeoutMs);
    this.#notedAt = now;
    this.latencyMs += weight * (latencyMs - this.latencyMs);
    this.#lateShare += weight * (Number(latencyMs > timeoutMs) - this.#lateShare);
    this.#heldShare += weight * (Number(isHeld) - this.#heldShare);
  }

  /** In a surge, calls need not have been waiting for long. */
  isHeldAt(targetMs: number, waitsInSurge: boolean): boolean {
    return (waitsInSurge || this.#heldShare > HELD_SHARE) && ALIKE * this.latencyMs > targetMs;
  }

  forget(): void {
    this.latencyMs = this.#lateShare = this.#heldShare = 0;
  }
}
