/** One run of a scenario under one policy. The same seed gives the same run. */
import { type ControlOptions, resolveControl } from '../cluster/settings.js';
import { type Address, readAddresses } from '../config/address.js';
import type { Random } from '../policy/clock.js';
import type { Backend } from './backend.js';
import { Caller, type Network } from './caller.js';
import { SimulatedClock } from './clock.js';
import { scheduleFaults } from './faults.js';
import { Host } from './host.js';
import { exponential, normal, seededRandom, weightedChoice } from './random.js';
import { type Figures, Recorder, type Series } from './recorder.js';
import { type CallSpec, meanCost, type Scenario, sumOf } from './scenario.js';

export interface RunResult extends Figures {
  /** The most `unavailable` events that any caller fired, over the whole run. */
  readonly alarms: number;
  /** Calls that were not idempotent and were handed to a node twice, over the whole run. */
  readonly unsafeRepeats: number;
  readonly series: Series;
}

const LOAD_STREAM = 0;
const NETWORK_STREAM = 1;
const FIRST_CALLER_STREAM = 2;
/** Callers come up over this long, so that their heartbeats are not in step. One with a call to make comes up at once. */
const CALLERS_START_MS = 1000;

export class Simulation {
  readonly clock = new SimulatedClock();
  readonly backends: readonly Backend[];
  readonly startedCallers: Caller[] = [];
  readonly #scenario: Scenario;
  readonly #addresses: readonly Address[];
  readonly #recorder: Recorder;
  readonly #random: Random;
  readonly #callers: (() => Caller)[];
  readonly #chooseCaller: (random: Random) => number;
  readonly #chooseKind: (random: Random) => CallSpec;
  readonly #alarms: number[];
  #unsafeRepeats = 0;
  #loadStep = -1;
  #capacity = 0;
  #idealShare = 0;

  constructor(scenario: Scenario, options: ControlOptions, seed: number) {
    const { clock } = this;
    const { nodes, callers, calls } = scenario;
    const settings = resolveControl(options);
    const addresses = readAddresses(
      nodes.map((_, i) => `node-${i + 1}`),
      [],
    );
    const recorder = new Recorder(scenario);
    const hosts = nodes.map((spec) => new Host(spec, clock));
    this.backends = hosts.map(({ backend }) => backend);
    this.#scenario = scenario;
    this.#addresses = addresses;
    this.#recorder = recorder;
    this.#random = seededRandom(seed, LOAD_STREAM);
    this.#chooseCaller = weightedChoice([...callers.keys()], (index) => callers[index]!.weight);
    this.#chooseKind = weightedChoice(calls, ({ weight }) => weight);
    this.#alarms = callers.map(() => 0);

    const network: Network = {
      clock,
      addresses,
      hosts: new Map(addresses.map((address, i) => [address, hosts[i]!])),
      // Kinds of call that do the same work are one route. A guard would take a digit in a path for an id.
      paths: new Map(
        calls.map((kind) => [
          kind,
          `/${kind.answer}/${String(kind.cost).replace(/\d/g, (digit) => 'abcdefghij'[Number(digit)]!)}`,
        ]),
      ),
      random: seededRandom(seed, NETWORK_STREAM),
      onRun: (offer, times) => {
        recorder.noteRun(offer);
        if (times === 2 && !offer.kind.idempotent) this.#unsafeRepeats++;
      },
      onEnd: (offer, ending) => recorder.noteEnd(offer, ending, clock.now()),
    };
    this.#callers = callers.map(({ startMs }, index) => {
      const random = seededRandom(seed, FIRST_CALLER_STREAM + index);
      let caller: Caller | undefined;
      const started = (): Caller => {
        if (caller !== undefined) return caller;
        caller = new Caller(network, settings, random, (name) => name === 'unavailable' && this.#alarms[index]!++);
        this.startedCallers.push(caller);
        return caller;
      };
      clock.setTimer(startMs + random() * CALLERS_START_MS, started);
      clock.setTimer(startMs, this.#updateIdeal);
      return started;
    });
    scheduleFaults(scenario.faults, hosts, clock, this.#updateIdeal);
    this.#sampleFrom(0);
    this.#scheduleArrival();
  }

  /** By then the last call has ended. */
  get endsAt(): number {
    return this.#scenario.durationMs + this.#scenario.timeoutMs;
  }

  /** Runs whatever is left. */
  finish(): RunResult {
    this.clock.advanceTo(this.endsAt);
    const alarms = Math.max(...this.#alarms);
    return { ...this.#recorder.figures(), alarms, unsafeRepeats: this.#unsafeRepeats, series: this.#recorder.series() };
  }

  get #perSecond(): number {
    return this.#scenario.load[this.#loadStep]?.perSecond ?? 0;
  }

  /** Poisson arrivals, which do not wait for answers. They have no memory, so each step of load can draw afresh. */
  readonly #scheduleArrival = (): void => {
    const { load, durationMs } = this.#scenario;
    const now = this.clock.now();
    const nextStep = load[this.#loadStep + 1];
    const gapMs = (1000 * exponential(this.#random)) / this.#perSecond;
    if (now + gapMs < (nextStep?.atMs ?? durationMs)) this.clock.setTimer(gapMs, this.#arrive);
    else if (nextStep !== undefined) {
      this.clock.setTimer(nextStep.atMs - now, () => {
        this.#loadStep++;
        this.#updateIdeal();
        this.#scheduleArrival();
      });
    }
  };

  readonly #arrive = (): void => {
    const random = this.#random;
    const madeAt = this.clock.now();
    const caller = this.#chooseCaller(random);
    const offer = { madeAt, caller, kind: this.#chooseKind(random), size: normal(random), luck: random() };
    this.#scheduleArrival();
    if (madeAt < this.#scenario.callers[caller]!.startMs) return;
    this.#recorder.noteOffer(offer, offer.kind.answer === 'normal' ? this.#idealShare : 0);
    this.#callers[caller]!().make(offer);
  };

  /** The ideal is the lesser of the offered load and the live capacity, less the errors that even the best node gives. */
  readonly #updateIdeal = (): void => {
    const { callers, calls } = this.#scenario;
    const now = this.clock.now();
    const started =
      sumOf(callers, ({ weight, startMs }) => (startMs <= now ? weight : 0)) / sumOf(callers, ({ weight }) => weight);
    const bestRate = Math.max(
      ...this.backends.map(({ capacity, failureRate }) => (capacity > 0 ? 1 - failureRate : 0)),
    );
    this.#capacity = sumOf(this.backends, ({ capacity }) => capacity) / meanCost(calls);
    this.#idealShare = Math.min(bestRate, this.#capacity / (this.#perSecond * started));
  };

  /** In the middle of each step. The last one may be short. */
  #sampleFrom(stepStartMs: number): void {
    const { durationMs } = this.#scenario;
    const stepEndMs = Math.min(durationMs, stepStartMs + this.#recorder.stepMs);
    this.clock.setTimer((stepStartMs + stepEndMs) / 2 - this.clock.now(), () => {
      this.#recorder.sample(
        this.clock.now(),
        this.#capacity,
        this.startedCallers.map(({ control }) => control),
        this.#addresses,
      );
      if (stepEndMs < durationMs) this.#sampleFrom(stepEndMs);
    });
  }
}
