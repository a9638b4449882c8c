/** Makes a scenario's calls: the steady load, the batches, the arrivals from a file, and those of its users. */
import type { Random } from '../policy/clock.js';
import type { SimulatedClock } from './clock.js';
import type { Ideal } from './ideal.js';
import type { Offer } from './offer.js';
import { exponential, normal, seededRandom, STREAMS, weightedChoice } from './random.js';
import type { CallSpec, Scenario } from './scenario.js';

export class Traffic {
  readonly #scenario: Scenario;
  readonly #clock: SimulatedClock;
  readonly #ideal: Ideal;
  readonly #make: (offer: Offer) => void;
  readonly #random: Random;
  readonly #usersRandom: Random;
  readonly #chooseCaller: (random: Random) => number;
  readonly #chooseKind: (random: Random) => CallSpec;
  #loadStep = -1;

  constructor(scenario: Scenario, clock: SimulatedClock, ideal: Ideal, seed: number, make: (offer: Offer) => void) {
    const { callers, calls } = scenario;
    this.#scenario = scenario;
    this.#clock = clock;
    this.#ideal = ideal;
    this.#make = make;
    this.#random = seededRandom(seed, STREAMS.load);
    this.#usersRandom = seededRandom(seed, STREAMS.users);
    this.#chooseCaller = weightedChoice([...callers.keys()], (index) => callers[index]!.weight);
    this.#chooseKind = weightedChoice(calls, ({ weight }) => weight);
  }

  start(): void {
    const { batches, users } = this.#scenario;
    this.#scheduleLoad();
    this.#scheduleArrival(0);
    for (const { atMs, count } of batches) {
      this.#clock.setTimer(atMs, () => {
        for (let made = 0; made < count; made++) this.#offerOne(1);
      });
    }
    for (const { count, pauseMs } of users) for (let user = 0; user < count; user++) this.#startUser(pauseMs);
  }

  /** Poisson arrivals, which do not wait for answers. They have no memory, so each step of load can draw afresh. */
  #scheduleLoad(): void {
    const { load, durationMs } = this.#scenario;
    const now = this.#clock.now();
    const nextStep = load[this.#loadStep + 1];
    const gapMs = (1000 * exponential(this.#random)) / (load[this.#loadStep]?.perSecond ?? 0);
    if (now + gapMs < (nextStep?.atMs ?? durationMs)) this.#clock.setTimer(gapMs, this.#offerLoad);
    else if (nextStep !== undefined) {
      this.#clock.setTimer(nextStep.atMs - now, () => {
        this.#loadStep++;
        this.#ideal.setLoad(nextStep.perSecond);
        this.#scheduleLoad();
      });
    }
  }

  readonly #offerLoad = (): void => {
    this.#offer(this.#random, this.#chooseCaller(this.#random), 1, this.#idealOfLoad);
    this.#scheduleLoad();
  };

  readonly #idealOfLoad = (kind: CallSpec): number => this.#ideal.shareOf(kind);

  #scheduleArrival(index: number): void {
    const arrival = this.#scenario.arrivals.at(index);
    if (arrival === undefined) return;
    this.#clock.setTimer(arrival.atMs - this.#clock.now(), () => {
      this.#offerOne(arrival.cost, arrival.kind);
      this.#scheduleArrival(index + 1);
    });
  }

  #offerOne(cost: number, given?: CallSpec): void {
    this.#offer(
      this.#random,
      this.#chooseCaller(this.#random),
      cost,
      (kind) => this.#ideal.successOf(kind),
      undefined,
      given,
    );
  }

  /** Users draw from a stream of their own, since how often they ask depends on the policy. */
  #startUser(pauseMs: number): void {
    const { callers, durationMs } = this.#scenario;
    const random = this.#usersRandom;
    const caller = this.#chooseCaller(random);
    const askAfter = (delayMs: number): void => {
      if (this.#clock.now() + delayMs < durationMs) this.#clock.setTimer(delayMs, ask);
    };
    const onEnd = (): void => askAfter(pauseMs);
    const ask = (): void => this.#offer(random, caller, 1, () => 0, onEnd);
    askAfter(callers[caller]!.startMs + random() * pauseMs);
  }

  #offer(
    random: Random,
    caller: number,
    cost: number,
    idealOf: (kind: CallSpec) => number,
    onEnd?: () => void,
    given?: CallSpec,
  ): void {
    const madeAt = this.#clock.now();
    const kind = given ?? this.#chooseKind(random);
    const size = normal(random);
    const luck = random();
    if (madeAt < Math.max(kind.startMs, this.#scenario.callers[caller]!.startMs)) return;
    const { keys, tenantIds } = kind;
    const tenant = tenantIds === 1 ? kind.tenant : `${kind.tenant!}-${Math.floor(random() * tenantIds)}`;
    const key = keys === undefined ? undefined : `${this.#scenario.calls.indexOf(kind)}-${Math.floor(random() * keys)}`;
    this.#make({ madeAt, caller, kind, tenant, key, cost: cost * kind.cost, size, luck, ideal: idealOf(kind), onEnd });
  }
}
