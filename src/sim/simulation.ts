/** One run of a scenario under one policy. The same seed gives the same run. */
import type { Control } from '../cluster/control.js';
import { type ControlOptions, resolveControl } from '../cluster/settings.js';
import { type Address, readAddresses } from '../config/address.js';
import type { Backend } from './backend.js';
import { Caller } from './caller.js';
import { SimulatedClock } from './clock.js';
import { SimulatedLoop } from './event-loop.js';
import { scheduleFaults } from './faults.js';
import { Host } from './host.js';
import { Ideal } from './ideal.js';
import type { Network } from './network.js';
import { PlainCaller } from './plain-caller.js';
import { seededRandom, STREAMS } from './random.js';
import { type Figures, Recorder, rounded, type Series } from './recorder.js';
import { type Scenario, sumOf } from './scenario.js';
import { Traffic } from './traffic.js';

export interface RunResult extends Figures {
  /** The most `unavailable` events that any caller fired, over the whole run. */
  readonly alarms: number;
  /** Calls that were not idempotent and were handed to a node twice, over the whole run. */
  readonly unsafeRepeats: number;
  /** Over the whole run: the share of attempts with a key that went to its node, and of attempts that stayed in a zone. */
  readonly homeShare: number | null;
  readonly localShare: number | null;
  readonly hedges: number;
  readonly series: Series;
}

/** Callers come up over this long, so that their heartbeats are not in step. One with a call to make comes up at once. */
const CALLERS_START_MS = 1000;

export class Simulation {
  readonly clock = new SimulatedClock();
  readonly backends: readonly Backend[];
  /** Those with a cluster. */
  readonly startedCallers: Caller[] = [];
  readonly #scenario: Scenario;
  readonly #addresses: readonly Address[];
  readonly #recorder: Recorder;
  readonly #ideal: Ideal;
  readonly #alarms: number[];
  #unsafeRepeats = 0;

  constructor(scenario: Scenario, options: ControlOptions, seed: number) {
    const { clock } = this;
    const { nodes, callers, faults, timeoutMs, tenantWeights } = scenario;
    const settings = resolveControl({ ...options, tenantWeights });
    const addresses = readAddresses(
      nodes.map(({ weight, zone }, i) => ({ address: `node-${i + 1}`, weight, zone })),
      [],
    );
    const recorder = new Recorder(scenario);
    const poolsRandom = seededRandom(seed, STREAMS.pools);
    const hosts = nodes.map((spec) => new Host(spec, clock, poolsRandom, tenantWeights));
    const ideal = new Ideal(scenario, hosts, clock);
    this.backends = hosts.map(({ backend }) => backend);
    this.#scenario = scenario;
    this.#addresses = addresses;
    this.#recorder = recorder;
    this.#ideal = ideal;
    this.#alarms = callers.map(() => 0);

    const network: Network = {
      clock,
      addresses,
      hosts: new Map(addresses.map((address, i) => [address, hosts[i]!])),
      random: seededRandom(seed, STREAMS.network),
      onRun: (offer, times) => {
        recorder.noteRun(offer);
        if (times === 2 && !offer.kind.idempotent) this.#unsafeRepeats++;
      },
      onEnd: (offer, ending) => {
        recorder.noteEnd(offer, ending, clock.now());
        offer.onEnd?.();
      },
    };
    const canPause = faults.some(({ action }) => action === 'pause');
    const loops = callers.map(() => new SimulatedLoop(clock, canPause));
    const starters = callers.map(({ startMs, isPlain, zone }, index): (() => Caller | PlainCaller) => {
      const loop = loops[index]!;
      const random = seededRandom(seed, STREAMS.firstCaller + index);
      const onEvent = (name: string): unknown => name === 'unavailable' && this.#alarms[index]!++;
      let caller: Caller | PlainCaller | undefined = isPlain
        ? new PlainCaller(network, loop, timeoutMs, index)
        : undefined;
      const started = (): Caller | PlainCaller => {
        if (caller !== undefined) return caller;
        caller = new Caller(network, loop, { ...settings, zone }, random, onEvent);
        this.startedCallers.push(caller);
        return caller;
      };
      loop.setTimer(startMs + random() * CALLERS_START_MS, started);
      clock.setTimer(startMs, ideal.update);
      return started;
    });
    for (const { startMs } of scenario.calls) if (startMs > 0) clock.setTimer(startMs, ideal.update);
    scheduleFaults(scenario, hosts, loops, clock, ideal.update);
    this.#sampleFrom(0);
    new Traffic(scenario, clock, ideal, seed, (offer) => {
      recorder.noteOffer(offer);
      loops[offer.caller]!.read(() => starters[offer.caller]!().make(offer));
    }).start();
  }

  /** By then the last call has ended. */
  get endsAt(): number {
    return this.#scenario.durationMs + this.#scenario.timeoutMs;
  }

  /** Runs whatever is left. */
  finish(): RunResult {
    this.clock.advanceTo(this.endsAt);
    const alarms = Math.max(...this.#alarms);
    const total = (countOf: (control: Control) => number): number =>
      sumOf(this.startedCallers, ({ control }) => countOf(control));
    const shareOf = (met: 'home' | 'local', missed: 'away' | 'remote'): number | null => {
      const all = total(({ picker }) => picker.counts[met] + picker.counts[missed]);
      return all === 0 ? null : rounded(total(({ picker }) => picker.counts[met]) / all, 4);
    };
    return {
      ...this.#recorder.figures(this.#ideal.servedToUsers),
      alarms,
      unsafeRepeats: this.#unsafeRepeats,
      homeShare: shareOf('home', 'away'),
      localShare: shareOf('local', 'remote'),
      hedges: total(({ counts }) => counts.hedges.sent),
      series: this.#recorder.series(),
    };
  }

  /** In the middle of each step. The last one may be short. */
  #sampleFrom(stepStartMs: number): void {
    const { durationMs } = this.#scenario;
    const stepEndMs = Math.min(durationMs, stepStartMs + this.#recorder.stepMs);
    this.clock.setTimer((stepStartMs + stepEndMs) / 2 - this.clock.now(), () => {
      this.#recorder.sample(
        this.clock.now(),
        this.#ideal.capacity,
        this.startedCallers.map(({ control }) => control),
        this.#addresses,
      );
      if (stepEndMs < durationMs) this.#sampleFrom(stepEndMs);
    });
  }
}
