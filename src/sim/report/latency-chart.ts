import { formatDuration } from '../../config/duration.js';
import { POLICY_TITLES } from '../policies.js';
import { latencyAxis } from './axes.js';
import type { Comparison, Run } from './comparison.js';
import { markup } from './markup.js';
import { type Chart, emptyNote, heightOf, JUDGED_KEY, linePath, plot, SIDE } from './plot.js';

export function latencyChart({ scenario, runs }: Comparison, { policy, result: { series } }: Run): Chart {
  const { timeoutMs, durationMs } = scenario;
  const medians = runs.flatMap(({ result }) => result.series.medianMs.filter((ms) => ms !== null));
  const y = latencyAxis(Math.min(...medians), timeoutMs);
  const pathOf = (values: readonly (number | null)[]): string =>
    linePath({ stepMs: series.stepMs, durationMs, values }, y);
  const timeoutAt = heightOf(y, timeoutMs);
  const shapes = [
    markup`<path class="line timeout" d="M0 ${timeoutAt}H${SIDE}"/>`,
    markup`<path class="line p99" d="${pathOf(series.p99Ms)}"/>`,
    markup`<path class="line median" d="${pathOf(series.medianMs)}"/>`,
  ];
  const notes = [
    markup`<text class="note" x="4" y="${(100 * timeoutAt) / SIDE}%" dy="-5">Timeout ${formatDuration(timeoutMs)}</text>`,
    series.medianMs.every((ms) => ms === null) && emptyNote('No call was served'),
  ];
  return {
    title: 'Latency of served calls',
    svg: plot({ scenario, label: `Median and p99 latency over time: ${POLICY_TITLES[policy]}`, y, shapes, notes }),
    legend: [['median', 'Median'], ['p99', 'p99'], ['timeout', 'Timeout'], JUDGED_KEY],
  };
}
