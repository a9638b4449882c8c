/**
 * The frame that all charts share. It fits any width with no script: labels stand at percentages and keep their size,
 * while the shapes are drawn on a square that is stretched to fit. Labels hang outside, in the margin around the plot.
 */
import type { Scenario } from '../scenario.js';
import { type Axis, timeAxis } from './axes.js';
import { type Content, type Markup, markup } from './markup.js';

/** The side of the square. */
export const SIDE = 1000;

export interface Plot {
  readonly scenario: Scenario;
  /** For those who cannot see it. */
  readonly label: string;
  readonly y: Axis;
  readonly shapes: Content;
  readonly notes?: Content;
}

/** A kind of mark, by its class in the styles, and what it stands for. */
export type Key = readonly [kind: string, meaning: string];

export interface Chart {
  readonly title: string;
  readonly svg: Markup;
  readonly legend: readonly Key[];
}

export const JUDGED_KEY: Key = ['judged', 'Judged span'];

export function plot({ scenario, label, y, shapes, notes = false }: Plot): Markup {
  const x = timeAxis(scenario.durationMs);
  const [from, to] = [100 * x.place(scenario.judge.fromMs), 100 * x.place(scenario.judge.toMs)];
  const levels = y.ticks.map(({ value, label: text }) => {
    const at = 100 - 100 * y.place(value);
    return markup`<line class="grid" x2="100%" y1="${at}%" y2="${at}%"/><text class="level" x="-6" y="${at}%" dy="4">${text}</text>`;
  });
  const times = x.ticks.map(
    ({ value, label: text }) => markup`<text class="time" x="${100 * x.place(value)}%" y="100%" dy="21">${text}</text>`,
  );
  return markup`<svg class="plot" role="img" aria-label="${label}">
<rect class="span" x="${from}%" width="${to - from}%" height="100%"/>
${levels}
<svg viewBox="0 0 ${SIDE} ${SIDE}" preserveAspectRatio="none" overflow="visible" aria-hidden="true">${shapes}</svg>
<line class="axis" x2="100%" y1="100%" y2="100%"/>
<line class="judged" x1="${from}%" x2="${to}%" y1="100%" y2="100%" transform="translate(0 5)"/>
${times}${notes}
</svg>`;
}

/** One value for each step of time. */
export interface Samples {
  readonly stepMs: number;
  readonly durationMs: number;
  readonly values: readonly (number | null)[];
}

export function edgeOf({ stepMs, durationMs }: Omit<Samples, 'values'>, step: number): number {
  return Math.round(SIDE * Math.min(1, (step * stepMs) / durationMs));
}

/** What is off the scale runs along the edge. */
export function heightOf(y: Axis, value: number): number {
  return Math.round(SIDE * (1 - Math.min(1, Math.max(0, y.place(value)))));
}

/** Through the middle of each step, with a gap where there is no value. A value between two gaps is a short dash. */
export function linePath(samples: Samples, y: Axis): string {
  const { values } = samples;
  const points = values.map((value, i) => {
    if (value === null) return '';
    const height = heightOf(y, value);
    const start = values[i - 1] == null ? `M${edgeOf(samples, i)} ${height}` : '';
    const end = values[i + 1] == null ? `H${edgeOf(samples, i + 1)}` : '';
    return `${start}L${Math.round((edgeOf(samples, i) + edgeOf(samples, i + 1)) / 2)} ${height}${end}`;
  });
  return points.join('');
}

export function emptyNote(text: string): Markup {
  return markup`<text class="note" x="50%" y="55%" text-anchor="middle">${text}</text>`;
}
