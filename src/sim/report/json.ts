/** The JSON output. Scripts depend on it, so every key is named here and none leaks in from the engine. */
import { optionsOf } from '../policies.js';
import type { Comparison } from './comparison.js';
import { printable } from '../../text/printable.js';

/** Rises when a key goes or changes its meaning. A new key leaves it as it is. */
const FORMAT_VERSION = 1;

export function comparisonJson({ scenario, seed, runs }: Comparison): string {
  const { name, description, durationMs, timeoutMs, nodes, callers, judge } = scenario;
  return toJson({
    scenario: { name, description, durationMs, timeoutMs, nodes: nodes.length, callers: callers.length, judge },
    seed,
    runs: runs.map(({ policy, result }) => {
      const { shareOfIdeal, calls, good, refused, timedOut, failed, left, attempts, medianMs, p99Ms, series } = result;
      return {
        policy,
        options: optionsOf(policy, scenario),
        shareOfIdeal,
        calls,
        served: good,
        refused,
        timedOut,
        failed,
        left,
        attempts,
        medianMs,
        p99Ms,
        hedges: result.hedges,
        localShare: result.localShare,
        homeShare: result.homeShare,
        servedByCaller: result.goodByCaller,
        byKind: result.byKind.map((kind) => ({ calls: kind.calls, served: kind.good })),
        series: {
          stepMs: series.stepMs,
          offered: series.offered,
          capacity: series.capacity,
          goodput: series.goodput,
          attempts: series.attempts,
          medianMs: series.medianMs,
          p99Ms: series.p99Ms,
          nodes: series.nodes.map(({ node, views }) => ({ node, states: views })),
        },
      };
    }),
  });
}

export function toJson(body: object): string {
  return `${indented({ formatVersion: FORMAT_VERSION, ...body }, '')}\n`;
}

const isNested = (value: unknown): value is object => typeof value === 'object' && value !== null;

/** A list of plain values stays on one line, or the series would bury the figures under thousands of lines. */
function indented(value: unknown, indent: string): string {
  const isList = Array.isArray(value);
  if (!isNested(value) || (isList && !value.some(isNested))) return printable(JSON.stringify(value));
  const inner = `${indent}  `;
  const entries = Object.entries(value)
    .filter(([, each]) => each !== undefined)
    .map(([key, each]) => `\n${inner}${isList ? '' : `${JSON.stringify(key)}: `}${indented(each, inner)}`);
  return `${isList ? '[' : '{'}${entries.join(',')}\n${indent}${isList ? ']' : '}'}`;
}
