/** Refuses a scenario that would take more than some minutes, or more than about a gigabyte, for each policy. */
import { OptionError } from '../config/options.js';
import { type Fault, type Scenario, sumOf } from './scenario.js';

export const MAX = {
  nodes: 2000,
  callers: 1000,
  pools: 10,
  users: 100_000,
  pairs: 250_000,
  pairSeconds: 100_000_000,
  calls: 100_000_000,
  callsAtOnce: 1_000_000,
  faults: 1_000_000,
} as const;

/** Without those of users, which depend on the policy. */
export function expectedCalls(scenario: Scenario): number {
  return callsOfLoad(scenario) + listedCalls(scenario);
}

function callsOfLoad({ load, durationMs }: Scenario): number {
  return load.reduce(
    (sum, { atMs, perSecond }, i) => sum + (((load[i + 1]?.atMs ?? durationMs) - atMs) * perSecond) / 1000,
    0,
  );
}

function listedCalls({ batches, arrivals }: Scenario): number {
  return sumOf(batches, ({ count }) => count) + arrivals.length;
}

export function requireRunnable(scenario: Scenario): void {
  const { nodes, callers, load, users, faults, durationMs, timeoutMs } = scenario;
  const pairs = nodes.length * callers.length;
  const calls = expectedCalls(scenario);
  const changesBy = ({ nodes: struck, callers: paused, everyMs = durationMs }: Fault): number =>
    (struck.length + paused.length) * Math.ceil(durationMs / everyMs);
  const changes = sumOf(faults, changesBy);
  // A paused caller gathers its calls, and pauses may follow each other without a gap.
  const pausedMs = sumOf(faults, ({ action, forMs = 0 }) => (action === 'pause' ? forMs : 0));
  const peak = Math.max(0, ...load.map(({ perSecond }) => perSecond));
  const atOnce = Math.min(callsOfLoad(scenario), (peak * (timeoutMs + pausedMs)) / 1000);
  const callsIfRefused = sumOf(users, ({ count, pauseMs }) => (count * durationMs) / pauseMs);
  const sizes: [key: string, what: string, size: number, limit: number][] = [
    ['callers', 'callers times nodes', pairs, MAX.pairs],
    ['duration', 'seconds times callers times nodes', (pairs * (durationMs + timeoutMs)) / 1000, MAX.pairSeconds],
    ['load', 'calls', calls, MAX.calls],
    ['load', 'calls within one timeout', atOnce, MAX.callsAtOnce],
    ['batches', 'calls that may be open at once', atOnce + listedCalls(scenario), MAX.callsAtOnce],
    ['users', 'users', sumOf(users, ({ count }) => count), MAX.users],
    ['users', 'calls if each is refused at once', calls + callsIfRefused, MAX.calls],
    ['faults', 'faults on single nodes', changes, MAX.faults],
  ];
  for (const [key, what, size, limit] of sizes) {
    if (size <= limit) continue;
    const [shownSize, shownLimit] = [size, limit].map((each) => Math.round(each).toLocaleString('en-US'));
    throw new OptionError([key], `makes the scenario too large: ${shownSize} ${what}, and the limit is ${shownLimit}`);
  }
}
