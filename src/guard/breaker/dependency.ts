/** Probes one dependency, one probe at a time. It counts as up until probes have shown otherwise. */
import type { Clock, Timer } from '../../policy/clock.js';
import { TimeoutError } from '../../policy/errors.js';
import { OutstandingProbes } from '../../policy/outstanding-probes.js';

export type ProbeResult = { readonly up: true } | { readonly up: false; readonly error: unknown };

export interface DependencySettings {
  readonly intervalMs: number;
  readonly timeoutMs: number;
  readonly failures: number;
  /**
   * Starts a probe, and returns the function that aborts it. `done` is called once at most, and never at once: with
   * no result if the probe says nothing of the dependency.
   */
  readonly ask: (done: (result?: ProbeResult) => void) => (reason: unknown) => void;
}

interface Probe {
  readonly abort: (reason: unknown) => void;
  roundsLate: number;
}

/**
 * A probe that ignores its abort is waited for. But one promise that never settles must not keep a server down for
 * good, so it is written off after this many rounds.
 */
const ROUNDS_TO_WRITE_OFF = 15;
/** Long, since nothing but its probes judges a dependency. */
const MAX_BLOCKED_MS = 300_000;

export class Dependency {
  readonly #settings: DependencySettings;
  readonly #clock: Clock;
  readonly #onChange: (result: ProbeResult) => void;
  readonly #outstanding = new OutstandingProbes(MAX_BLOCKED_MS);
  #failuresInARow = 0;
  #timer: Timer | undefined;
  #probe: Probe | undefined;

  constructor(settings: DependencySettings, clock: Clock, onChange: (result: ProbeResult) => void) {
    this.#settings = settings;
    this.#clock = clock;
    this.#onChange = onChange;
  }

  get isUp(): boolean {
    return this.#failuresInARow < this.#settings.failures;
  }

  start(): void {
    this.#after(0, () => this.#ask());
  }

  stop(): void {
    this.#timer?.cancel();
    this.#writeOff()?.abort(new Error('The server has closed'));
  }

  #ask(): void {
    const { ask, intervalMs, timeoutMs } = this.#settings;
    const now = this.#clock.now();
    const release = this.#outstanding.admit(now);
    if (release === undefined) {
      this.#after(intervalMs + timeoutMs, () => this.#ask());
      return this.#note(
        this.#outstanding.isGivenUp(now) ? { up: true } : { up: false, error: new TimeoutError(timeoutMs) },
      );
    }
    const abort = ask((result) => {
      release();
      if (this.#probe !== probe) return;
      this.#probe = undefined;
      this.#after(intervalMs, () => this.#ask());
      if (probe.roundsLate > 0 || result === undefined) return;
      this.#outstanding.noteResult(result.up);
      this.#note(result);
    });
    const probe = { abort, roundsLate: 0 };
    this.#probe = probe;
    this.#after(timeoutMs, () => this.#onLate(probe));
  }

  /** Each round that a hung probe takes up counts as the failure of the probe that could not start. */
  #onLate(probe: Probe): void {
    const { intervalMs, timeoutMs } = this.#settings;
    const error = new TimeoutError(timeoutMs);
    if (probe.roundsLate++ === 0) probe.abort(error);
    this.#outstanding.noteResult(false);
    this.#note({ up: false, error });
    if (probe.roundsLate <= ROUNDS_TO_WRITE_OFF) {
      this.#after(intervalMs + timeoutMs, () => this.#onLate(probe));
    } else {
      this.#writeOff();
      this.#ask();
    }
  }

  #writeOff(): Probe | undefined {
    const probe = this.#probe;
    this.#probe = undefined;
    return probe;
  }

  #note(result: ProbeResult): void {
    const wasUp = this.isUp;
    this.#failuresInARow = result.up ? 0 : this.#failuresInARow + 1;
    if (this.isUp !== wasUp) this.#onChange(result);
  }

  #after(delayMs: number, fire: () => void): void {
    this.#timer?.cancel();
    this.#timer = this.#clock.setBackgroundTimer(delayMs, fire);
  }
}
