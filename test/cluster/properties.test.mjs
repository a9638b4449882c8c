import fc from 'fast-check';
import { expect, it } from 'vitest';
import { Circuit } from '../../src/policy/breaker/circuit.js';
import { CRITICALITIES } from '../../src/policy/criticality.js';
import { OUTCOMES } from '../../src/policy/outcomes.js';
import { resolveTrip } from '../../src/policy/breaker/trip-rule.js';
import { countEnding, FakeCluster } from '../support/fake-cluster.mjs';
import { SEARCH } from '../support/search.mjs';
import { sum } from '../support/sum.mjs';

const maybe = (arbitrary) => fc.option(arbitrary, { nil: undefined });
const weighted = (...pairs) => fc.oneof(...pairs.map(([weight, arbitrary]) => ({ weight, arbitrary })));
const step = (kind, fields) => fc.record({ kind: fc.constant(kind), which: fc.nat(), ...fields });
const clockStep = step('wait', { ms: fc.constantFrom(0, 0.3, 1, 20, 150, 499, 1000, 4000, 60_000) });

const clusterOptions = fc.record({
  seed: fc.nat(),
  nodes: fc.integer({ min: 1, max: 4 }),
  heartbeats: fc.boolean(),
  timeoutMs: fc.constantFrom(50, 500, 10_000),
  maxWaiting: fc.constantFrom(0, 3, 1000),
  breaker: fc.constantFrom({}, {}, false, { consecutiveFailures: 2 }),
  ramp: fc.constantFrom({}, false),
  windows: fc.constantFrom(true, true, false),
  recovery: fc.constantFrom(false, { minNodes: 3, holdMs: 1000 }),
  throttle: fc.constantFrom({}, { minCalls: 0 }, false),
  retry: fc.constantFrom({}, {}, false),
  observeOnly: fc.constantFrom(false, false, false, true),
});

const terms = fc.record({
  criticality: fc.constantFrom(...CRITICALITIES),
  idempotent: fc.boolean(),
  timeoutMs: maybe(fc.constantFrom(0, 5, 300, 30_000)),
});

const answer = {
  outcome: fc.constantFrom(...OUTCOMES),
  count: fc.constantFrom(1, 1, 20),
  // As a user's mapping can: any outcome for a request that ran.
  ran: fc.constantFrom(false, false, true),
  notice: fc.constantFrom(undefined, undefined, undefined, 'draining', 'tripped'),
  retryAfterMs: maybe(fc.constantFrom(0, 30, 2000)),
};

const clusterStep = weighted(
  [5, step('call', { terms, count: fc.constantFrom(1, 1, 20) })],
  [6, step('answer', answer)],
  [4, clockStep],
  [2, step('act', { action: fc.constantFrom('cancel', 'pause', 'resume') })],
  [
    1,
    step('pulse', {
      pulse: fc.constantFrom(undefined, 'ready', 'unguarded', 'draining', 'unready', 'lost', 'unreachable'),
    }),
  ],
);

function apply(cluster, calls, { kind, which, count, ...given }) {
  const choose = (items) => items[which % items.length];
  if (kind === 'wait') cluster.clock.advance(given.ms);
  if (kind === 'pulse') cluster.pulses[which % cluster.pulses.length] = given.pulse;
  if (kind === 'act') choose(calls.filter(({ ending }) => ending === undefined))?.[given.action]();
  for (let i = 0; i < count; i++) {
    if (kind === 'call') calls.push(cluster.call(given.terms));
    const { outcome, ran, notice, retryAfterMs } = given;
    if (kind === 'answer')
      choose([...cluster.open])?.answer(outcome, { notice, retryAfterMs, ...(ran && { mayHaveRun: true }) });
  }
}

function badNumbersIn(value, path = '') {
  if (typeof value === 'number') return Number.isFinite(value) && value >= 0 ? [] : [`${path} is ${value}`];
  if (typeof value !== 'object' || value === null) return [];
  return Object.entries(value).flatMap(([key, inner]) => badNumbersIn(inner, `${path}.${key}`));
}

function expectSoundBooks(cluster, calls, { maxWaiting }) {
  const { snapshot } = cluster;
  expect(badNumbersIn(snapshot)).toEqual([]);
  expect(snapshot.pending).toBe(countEnding(calls, undefined));
  expect(snapshot.calls).toBe(snapshot.pending + sum(snapshot.outcomes) + sum(snapshot.refused));
  expect(snapshot.waiting).toBeLessThanOrEqual(maxWaiting);
  expect(sum(snapshot.nodes.map(({ running }) => running))).toBeLessThanOrEqual(cluster.open.size);
  expect(cluster.control.nodeSet.usable).toBe(cluster.states.filter((state) => state !== 'out').length);
}

function isSound({ endings, attempts, terms: { idempotent }, ending }) {
  const mayHaveRun = attempts.filter(({ report }) => report?.mayHaveRun !== false);
  const counted = attempts.filter(({ report }) => report?.outcome !== 'unsent');
  const refusedThoughRun = ending.startsWith('refused') && mayHaveRun.length > 0;
  return endings.length === 1 && counted.length <= 3 && (idempotent || mayHaveRun.length <= 1) && !refusedThoughRun;
}

it('a cluster leaks no permit, keeps sound counts, repeats nothing unsafe and heals, whatever happens', () => {
  const story = fc.array(clusterStep, { maxLength: 120, size: 'max' });
  const property = fc.property(clusterOptions, story, (options, steps) => {
    const cluster = new FakeCluster(options);
    const calls = [];
    for (const each of steps) {
      apply(cluster, calls, each);
      expectSoundBooks(cluster, calls, options);
    }

    // With no further answer, every call must end by its own deadline.
    for (const call of calls) call.resume();
    cluster.clock.advance(30_001);
    expect(cluster.snapshot).toMatchObject({ pending: 0, waiting: 0 });
    expect(sum(cluster.snapshot.nodes.map(({ running }) => running))).toBe(0);
    expect(calls.filter((call) => !isSound(call))).toEqual([]);

    cluster.pulses.fill('ready');
    cluster.backend = () => ['success', 5];
    cluster.load(50, 25_000);
    expect(countEnding(cluster.load(50, 1000), 'success')).toBe(50);
    expect(new Set(cluster.states)).toEqual(new Set(['in-service']));
    expect(cluster.snapshot.available).toBe(true);

    cluster.control.close(() => {});
    expect(cluster.clock.pendingTimers).toBe(0);
  });
  fc.assert(property, SEARCH);
});

it('a breaker never runs more trials than it allows, keeps sound counts and closes again, whatever happens', () => {
  const breakerStep = weighted(
    [4, step('acquire')],
    [4, step('settle', { result: fc.constantFrom('success', 'failure', 'failure', 'ignored') })],
    [1, step('lose')],
    [2, clockStep],
  );
  const story = fc.array(breakerStep, { maxLength: 200, size: 'max' });
  const property = fc.property(fc.integer({ min: 1, max: 4 }), story, (trials, steps) => {
    const trip = resolveTrip({ minCalls: 2, slowMs: 500 }, []);
    const backoff = { openMs: 100, maxOpenMs: 2000, growth: 2 };
    const circuit = new Circuit({ trip, backoff, trials, trialPatienceMs: 10_000 }, () => {});
    const held = [];
    let now = 0;
    for (const { kind, which, ms, result } of steps) {
      if (kind === 'wait') now += ms;
      const permit = kind === 'acquire' ? circuit.acquire(now) : undefined;
      if (permit !== undefined) held.push({ permit, at: now });
      if (permit?.state.name === 'half-open') {
        const recent = held.filter((each) => each.permit.state === permit.state && now - each.at < 10_000);
        expect(recent.length).toBeLessThanOrEqual(trials);
      }
      const [taken] = kind === 'settle' || kind === 'lose' ? held.splice(which % (held.length || 1), 1) : [];
      if (taken && kind === 'settle') circuit.settle(taken.permit, result, now - taken.at, now);
      expect(badNumbersIn(circuit.tally(now))).toEqual([]);
    }
    for (const until = now + 15_000; now < until; now += 100) {
      const permit = circuit.acquire(now);
      if (permit !== undefined) circuit.settle(permit, 'success', 1, now);
    }
    expect(circuit.state(now)).toBe('closed');
  });
  fc.assert(property, SEARCH);
});
