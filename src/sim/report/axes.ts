import { latency, roughly } from '../../text/numbers.js';

export interface Axis {
  /** From 0 at its start to 1 at its end. A value that is off the scale lies outside that. */
  readonly place: (value: number) => number;
  readonly ticks: readonly { readonly value: number; readonly label: string }[];
}

const MAX_TIME_TICKS = 7;
const TIME_UNITS = [
  { unit: 's', unitMs: 1000, steps: [0.2, 0.5, 1, 2, 5, 10, 20, 30] },
  { unit: 'm', unitMs: 60_000, steps: [1, 2, 5, 10, 15, 30] },
  { unit: 'h', unitMs: 3_600_000, steps: [1, 2, 4, 6, 12] },
  { unit: 'd', unitMs: 86_400_000, steps: [1] },
].flatMap(({ steps, ...unit }) => steps.map((step) => ({ ...unit, stepMs: step * unit.unitMs })));

const multiples = (step: number, most: number): number[] =>
  Array.from({ length: Math.floor(most / step) + 1 }, (_, i) => i * step);

export function timeAxis(durationMs: number): Axis {
  const { unit, unitMs, stepMs } = TIME_UNITS.find((each) => durationMs / each.stepMs <= MAX_TIME_TICKS)!;
  return {
    place: (ms) => ms / durationMs,
    ticks: multiples(stepMs, durationMs).map((value) => ({ value, label: `${value / unitMs}${unit}` })),
  };
}

export function rateAxis(top: number): Axis {
  const decade = 10 ** Math.floor(Math.log10(top / 5));
  const step = [1, 2, 5, 10].map((each) => each * decade).find((each) => top / each <= 5) ?? 10 * decade;
  return {
    place: (rate) => rate / top,
    ticks: multiples(step, top).map((value) => ({ value, label: rateLabel(value) })),
  };
}

function rateLabel(rate: number): string {
  if (rate >= 10_000) return rate.toLocaleString('en-US', { notation: 'compact', maximumSignificantDigits: 3 });
  return rate > 0 && rate < 0.001 ? rate.toExponential(0) : roughly(rate);
}

/** Logarithmic, since a timeout may be hundreds of service times. It ends a little above the timeout. */
export function latencyAxis(lowestMs: number, timeoutMs: number): Axis {
  const bottom = Math.floor(Math.log10(Math.min(lowestMs, timeoutMs / 10)));
  const decades = 1.18 * (Math.log10(timeoutMs) - bottom);
  const marks = decades < 2.5 ? [1, 3] : [1];
  const values = multiples(decades > 6 ? 2 : 1, decades).flatMap((i) => marks.map((mark) => mark * 10 ** (bottom + i)));
  const place = (ms: number): number => (Math.log10(ms) - bottom) / decades;
  return { place, ticks: values.filter((ms) => place(ms) <= 1).map((value) => ({ value, label: latency(value) })) };
}
