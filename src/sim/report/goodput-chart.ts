/** Offered load, capacity and goodput. The scale is set by what can be served, and is the same for every run. */
import { formatDuration } from '../../config/duration.js';
import { POLICY_TITLES } from '../policies.js';
import { sumOf } from '../scenario.js';
import { rateAxis } from './axes.js';
import type { Comparison, Run } from './comparison.js';
import { markup } from './markup.js';
import { roughly } from '../../text/numbers.js';
import { type Chart, emptyNote, JUDGED_KEY, type Key, linePath, plot, SIDE } from './plot.js';

/** Counts scatter by their square root, so this many calls in a step give a line that is good to about 5%. */
const STEADY_CALLS = 400;
const MIN_STEPS = 30;
/** Load or capacity further than this above what can be served would flatten the goodput, and goes off the scale. */
const MAX_ON_SCALE = 2;
/** While a queue builds, goodput can briefly be many times the ideal. That must not flatten the rest either. */
const MAX_GOODPUT_ON_SCALE = 1.25;
const HEADROOM = 1.1;
/** A line that is off the scale runs along the top, well clear of those that are on it. */
const HEADROOM_OFF_SCALE = 1.3;

/** One run in `shown` is drawn as an area. Several are drawn as lines, one for each policy. */
export function goodputChart(comparison: Comparison, shown: readonly Run[]): Chart {
  const { scenario, runs } = comparison;
  const { series } = runs[0]!.result;
  const ideal = series.offered.map((offered, i) => Math.min(offered, series.capacity[i]!));
  const merged = stepsToMerge(ideal, series.stepMs);
  const steps = { stepMs: merged * series.stepMs, durationMs: scenario.durationMs };
  const smoothed = (values: readonly number[]): number[] => meansOf(values, merged, series.stepMs, scenario.durationMs);
  const peakOf = (values: readonly number[]): number => Math.max(...smoothed(values));

  const bounds = [
    { kind: 'offered', name: 'Offered load', values: series.offered, peak: peakOf(series.offered) },
    { kind: 'capacity', name: 'Capacity', values: series.capacity, peak: peakOf(series.capacity) },
  ];
  const goodputPeak = (of: readonly Run[]): number =>
    Math.max(...of.map(({ result }) => peakOf(result.series.goodput)));
  const top = topOfScale(
    peakOf(ideal),
    goodputPeak(runs),
    bounds.map(({ peak }) => peak),
  );
  const y = rateAxis(top);
  const offScale = [...bounds, { name: 'Goodput', peak: goodputPeak(shown) }].filter(({ peak }) => peak > top);
  const pathOf = (values: readonly number[]): string => linePath({ ...steps, values: smoothed(values) }, y);

  const isAlone = shown.length === 1;
  const lines = shown.map(({ policy, result }) => {
    const key: Key = isAlone ? ['goodput', 'Goodput'] : [`goodput ${policy}`, POLICY_TITLES[policy]];
    return { key, path: pathOf(result.series.goodput) };
  });
  const shapes = [
    isAlone && markup`<path class="area" d="${lines[0]!.path}V${SIDE}H0Z"/>`,
    bounds.map(({ kind, values }) => markup`<path class="line ${kind}" d="${pathOf(values)}"/>`),
    lines.map(({ key, path }) => markup`<path class="line ${key[0]}" d="${path}"/>`),
  ];
  const notes = [
    offScale.map(({ name, peak }, i) => {
      const text = `↑ ${name} is off the scale: ${roughly(peak)}/s`;
      return markup`<text class="note" x="50%" y="${20 * i - 6}" text-anchor="middle">${text}</text>`;
    }),
    series.offered.every((rate) => rate === 0) && emptyNote('No call was made'),
  ];
  const label = `Offered load, capacity and goodput over time: ${shown.map(({ policy }) => POLICY_TITLES[policy]).join(', ')}`;
  return {
    title: `Calls a second, in steps of ${formatDuration(steps.stepMs)}`,
    svg: plot({ scenario, label, y, shapes, notes }),
    legend: [...lines.map(({ key }) => key), ...bounds.map(({ kind, name }): Key => [kind, name]), JUDGED_KEY],
  };
}

/** Each argument is a peak. `bounds` are those of offered load and capacity. */
function topOfScale(ideal: number, goodput: number, bounds: readonly number[]): number {
  const servable = Math.max(ideal, Math.min(goodput, MAX_GOODPUT_ON_SCALE * ideal)) || Math.max(...bounds) || 1;
  const onScale = bounds.filter((peak) => peak <= MAX_ON_SCALE * servable);
  return Math.max(servable, ...onScale) * (onScale.length < bounds.length ? HEADROOM_OFF_SCALE : HEADROOM);
}

function stepsToMerge(ideal: readonly number[], stepMs: number): number {
  const callsInStep = (sumOf(ideal, (rate) => rate) * stepMs) / 1000 / ideal.length;
  const isEnough = (steps: number): boolean =>
    steps * callsInStep >= STEADY_CALLS || ideal.length / (2 * steps) < MIN_STEPS;
  return [1, 2, 4].find(isEnough) ?? 8;
}

/** The last step may be cut short by the end of the run, and then weighs less. */
function meansOf(values: readonly number[], merged: number, stepMs: number, durationMs: number): number[] {
  const lengthOf = (step: number): number => Math.min(stepMs, durationMs - step * stepMs);
  return Array.from({ length: Math.ceil(values.length / merged) }, (_, i) => {
    const steps = [...values.keys()].slice(i * merged, (i + 1) * merged);
    return sumOf(steps, (step) => values[step]! * lengthOf(step)) / sumOf(steps, lengthOf);
  });
}
