/** The table of figures and the words around it, which the terminal and the page share. */
import { formatDuration } from '../../config/duration.js';
import type { Figures } from '../recorder.js';
import type { Comparison } from './comparison.js';
import { counted, latency, NO_VALUE, percentage } from '../../text/numbers.js';

export interface Column {
  /** In two lines. */
  readonly heading: readonly [string, string];
  readonly cell: (figures: Figures) => string;
}

const isAboveOne = ({ shareOfIdeal }: Figures): boolean => Number(shareOfIdeal?.toFixed(3)) > 1;

export function shareText(figures: Figures): string {
  const share = figures.shareOfIdeal;
  if (share === null) return NO_VALUE;
  return (isAboveOne(figures) ? '*' : '') + (share < 100 ? share.toFixed(3) : '>100');
}

export const COLUMNS: readonly Column[] = [
  { heading: ['Share', 'of ideal'], cell: shareText },
  { heading: ['', 'Served'], cell: ({ good, calls }) => percentage(good, calls) },
  { heading: ['', 'Refused'], cell: ({ refused, calls }) => percentage(refused, calls) },
  { heading: ['Timed', 'out'], cell: ({ timedOut, calls }) => percentage(timedOut, calls) },
  { heading: ['', 'Failed'], cell: ({ failed, calls }) => percentage(failed, calls) },
  {
    heading: ['Attempts', 'per call'],
    cell: ({ attempts, calls }) => (calls === 0 ? NO_VALUE : (attempts / calls).toFixed(2)),
  },
  { heading: ['', 'Median'], cell: ({ medianMs }) => latency(medianMs) },
  { heading: ['', 'p99'], cell: ({ p99Ms }) => latency(p99Ms) },
];

export function factsOf({ scenario, seed, runs }: Comparison): string[] {
  const { nodes, callers, timeoutMs, durationMs, judge } = scenario;
  const [from, to, duration, timeout] = [judge.fromMs, judge.toMs, durationMs, timeoutMs].map(formatDuration);
  return [
    `${counted(nodes.length, 'node')}, ${counted(callers.length, 'caller')}, timeout ${timeout}, seed ${seed}.`,
    `Judged from ${from} to ${to} of ${duration}: ${counted(runs[0]!.result.calls, 'call')}.`,
  ];
}

export function notesOf({ runs }: Comparison): string[] {
  const notes = ['The ideal is the lesser of offered load and live capacity, at each moment.'];
  if (runs.some(({ result }) => result.good > 0)) notes.push('Median and p99 are the latency of served calls.');
  if (runs.some(({ result }) => result.left > 0)) notes.push('Calls whose callers left early are not counted.');
  if (runs.some(({ result }) => result.shareOfIdeal === null)) {
    const cause = runs[0]!.result.calls === 0 ? 'no call was made' : 'no node could serve a call';
    notes.push(`There is no share, because ${cause} in the judged span.`);
  }
  if (runs.some(({ result }) => isAboveOne(result))) {
    notes.push(
      '* A share can pass 1, because the ideal has no queue: calls that are queued when load falls or nodes return ' +
        'are served later. Retries and luck can also beat its error rate.',
    );
  }
  return notes;
}
