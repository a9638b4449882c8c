/** A guard's features. Each signal has a brownout, and a feature is off while any of its brownouts has it off. */
import type { Clock, Timer } from '../../policy/clock.js';
import type { Hold } from '../../policy/hold.js';
import { Brownout } from '../../policy/brownout.js';
import type { FeatureEvent, FeatureSignal, FeatureSwitch } from './feature-switch.js';
import type { Gate, GuardRequest, Refusal } from '../gate.js';

const TICK_MS = 50;
const MIN_RETRY_MS = 1000;
/** A long hold may be lifted early. */
const MAX_RETRY_MS = 60_000;

export class Switchboard implements Gate {
  readonly switches: FeatureSwitch[] = [];
  /** Each is called after the signals have been read. */
  readonly onTick = new Set<() => void>();
  notice: 'degraded' | undefined;
  readonly #clock: Clock;
  readonly #onChange: (event: FeatureEvent) => void;
  readonly #brownouts = new Map<FeatureSignal, Brownout<FeatureSwitch>>();
  readonly #pressed = new Set<FeatureSignal>();
  #refusing: FeatureSwitch[] = [];
  #timer: Timer | undefined;

  constructor(clock: Clock, onChange: (event: FeatureEvent) => void) {
    this.#clock = clock;
    this.#onChange = onChange;
  }

  get isRunning(): boolean {
    return this.#timer !== undefined;
  }

  add(feature: FeatureSwitch): void {
    this.switches.push(feature);
    for (const signal of feature.settings.signals) this.#brownoutOf(signal).add(feature);
    this.#keepTicking();
  }

  hold(feature: FeatureSwitch, hold: Hold, forMs: number = Infinity): void {
    feature.heldUntil = hold === 'auto' ? Infinity : this.#clock.now() + forMs;
    const before = feature.hold;
    feature.ownHold = hold;
    if (feature.hold !== before) this.#noteChange(feature);
  }

  holdForFleet(feature: FeatureSwitch, hold: Hold): void {
    const before = feature.hold;
    feature.fleetHold = hold;
    if (feature.hold !== before) this.#noteChange(feature);
  }

  /** Observe-only mode has changed, and with it whether the features that their signals have off are enabled. */
  noteNewMode(): void {
    for (const feature of this.switches) if (feature.hold === 'auto' && feature.isOff) this.#noteChange(feature);
  }

  /** Whether any signal that it follows was pressed when last read. */
  isPressed(feature: FeatureSwitch): boolean {
    return feature.settings.signals.some((signal) => this.#pressed.has(signal));
  }

  refusal(request: GuardRequest, now: number): Refusal | undefined {
    if (this.switches.length === 0) return undefined;
    // A server that was closed may listen again.
    this.#keepTicking();
    const feature = this.#refusing.find(({ settings }) => settings.covers?.(request));
    if (feature === undefined) return undefined;
    const offForMs = feature.hold === 'off' ? feature.heldUntil - now : feature.quietMs;
    return { reason: 'degraded', retryAfterMs: Math.min(MAX_RETRY_MS, Math.max(MIN_RETRY_MS, offForMs)) };
  }

  noteResult(request: GuardRequest, _failed: boolean, latencyMs: number, now: number): void {
    if (this.switches.length === 0) return;
    for (const signal of this.#brownouts.keys()) signal.noteResult?.(request, latencyMs, now);
  }

  stop(): void {
    this.#timer?.cancel();
    this.#timer = undefined;
  }

  #brownoutOf(signal: FeatureSignal): Brownout<FeatureSwitch> {
    const brownout =
      this.#brownouts.get(signal) ??
      new Brownout<FeatureSwitch>((feature, isOff) => {
        if (isOff) feature.causes.add(signal);
        else feature.causes.delete(signal);
        this.#noteChange(feature);
      });
    this.#brownouts.set(signal, brownout);
    return brownout;
  }

  #keepTicking(): void {
    this.#timer ??= this.#clock.setBackgroundTimer(TICK_MS, this.#tick);
  }

  readonly #tick = (): void => {
    const now = this.#clock.now();
    this.#timer = this.#clock.setBackgroundTimer(TICK_MS, this.#tick);
    for (const feature of this.switches) if (now >= feature.heldUntil) this.hold(feature, 'auto');
    for (const [signal, brownout] of this.#brownouts) {
      const isPressed = signal.isPressed(now);
      if (isPressed) this.#pressed.add(signal);
      else this.#pressed.delete(signal);
      brownout.observe(isPressed, now);
    }
    for (const listener of this.onTick) listener();
  };

  #noteChange(feature: FeatureSwitch): void {
    this.#refusing = this.switches.filter(({ isOff, settings }) => isOff && settings.covers !== undefined);
    this.notice = this.switches.some(({ showsDistress }) => showsDistress) ? 'degraded' : undefined;
    const now = this.#clock.now();
    this.#onChange({ ...feature.state, evidence: Array.from(feature.causes, (signal) => signal.evidence(now)) });
  }
}
