/** A row for each node, coloured by what most callers thought of it. */
import { POLICY_TITLES } from '../policies.js';
import type { NodeView } from '../recorder.js';
import type { Axis } from './axes.js';
import type { Comparison, Run } from './comparison.js';
import { markup } from './markup.js';
import { counted } from '../../text/numbers.js';
import { type Chart, edgeOf, type Key, plot, SIDE } from './plot.js';

const MEANINGS: Readonly<Record<NodeView, string>> = {
  'in-service': 'In service',
  limited: 'Limited',
  ramping: 'Ramping',
  trial: 'On trial',
  out: 'Out',
};

const MAX_LABELS = 8;
const ROW_FILLED = 0.84;

export function nodesChart({ scenario }: Comparison, { policy, result: { series } }: Run): Chart {
  const { nodes } = series;
  const steps = { stepMs: series.stepMs, durationMs: scenario.durationMs };
  const y: Axis = {
    place: (row) => 1 - (row + 0.5) / nodes.length,
    ticks: nodes
      .map(({ node }, row) => ({ value: row, label: `#${node}` }))
      .filter(({ value }) => value % Math.ceil(nodes.length / MAX_LABELS) === 0),
  };
  const rowHeight = SIDE / nodes.length;
  // Gaps between many thin rows would shimmer.
  const height = Math.ceil(rowHeight * (nodes.length > 2 * MAX_LABELS ? 1 : ROW_FILLED));

  // One path for each state keeps the page small, however often the states change.
  const paths = new Map<NodeView, string>();
  for (const [row, { views }] of nodes.entries()) {
    const top = Math.round((row + 0.5) * rowHeight - height / 2);
    let start = 0;
    for (const [step, view] of views.entries()) {
      if (views[step + 1] === view) continue;
      const [left, right] = [edgeOf(steps, start), edgeOf(steps, step + 1)];
      paths.set(view, `${paths.get(view) ?? ''}M${left} ${top}H${right}v${height}H${left}Z`);
      start = step + 1;
    }
  }
  const shapes = [...paths].map(
    ([view, path]) => markup`<path class="state ${view}" d="${path}"><title>${MEANINGS[view]}</title></path>`,
  );
  const isSample = nodes.length < scenario.nodes.length;
  return {
    title: isSample
      ? `State of ${nodes.length} of the ${counted(scenario.nodes.length, 'node')}`
      : 'State of each node',
    svg: plot({ scenario, label: `The state of each node over time: ${POLICY_TITLES[policy]}`, y, shapes }),
    legend: Object.entries(MEANINGS).map(([view, meaning]): Key => [`state ${view}`, meaning]),
  };
}
