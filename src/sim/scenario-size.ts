/** Refuses a scenario that would take more than some minutes, or more than about a gigabyte, for each policy. */
import { OptionError } from '../config/options.js';
import { type Scenario, sumOf } from './scenario.js';

export const MAX = {
  nodes: 2000,
  callers: 1000,
  pairs: 250_000,
  pairSeconds: 100_000_000,
  calls: 100_000_000,
  callsAtOnce: 1_000_000,
  faults: 1_000_000,
} as const;

export function expectedCalls({ load, durationMs }: Scenario): number {
  return load.reduce(
    (sum, { atMs, perSecond }, i) => sum + (((load[i + 1]?.atMs ?? durationMs) - atMs) * perSecond) / 1000,
    0,
  );
}

export function requireRunnable(scenario: Scenario): void {
  const { nodes, callers, load, faults, durationMs, timeoutMs } = scenario;
  const pairs = nodes.length * callers.length;
  const calls = expectedCalls(scenario);
  const atOnce = Math.min(calls, (Math.max(...load.map(({ perSecond }) => perSecond)) * timeoutMs) / 1000);
  const changes = sumOf(faults, (fault) => fault.nodes.length * Math.ceil(durationMs / (fault.everyMs ?? durationMs)));
  const sizes: [key: string, what: string, size: number, limit: number][] = [
    ['callers', 'callers times nodes', pairs, MAX.pairs],
    ['duration', 'seconds times callers times nodes', (pairs * (durationMs + timeoutMs)) / 1000, MAX.pairSeconds],
    ['load', 'calls', calls, MAX.calls],
    ['load', 'calls within one timeout', atOnce, MAX.callsAtOnce],
    ['faults', 'faults on single nodes', changes, MAX.faults],
  ];
  for (const [key, what, size, limit] of sizes) {
    if (size <= limit) continue;
    const [shownSize, shownLimit] = [size, limit].map((each) => Math.round(each).toLocaleString('en-US'));
    throw new OptionError([key], `makes the scenario too large: ${shownSize} ${what}, and the limit is ${shownLimit}`);
  }
}
