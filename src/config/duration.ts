/** Durations as people write them in files: `500ms`, `0.5s`, `1m30s`, `2 hours`. */
import { mayBeThousands } from './numerals.js';

const UNITS: readonly (readonly [ms: number, ...names: string[]])[] = [
  [0.001, 'us', 'µs', 'μs', 'microsecond', 'microseconds'],
  [1, 'ms', 'msec', 'millisecond', 'milliseconds'],
  [1000, 's', 'sec', 'secs', 'second', 'seconds'],
  [60_000, 'm', 'min', 'mins', 'minute', 'minutes'],
  [3_600_000, 'h', 'hr', 'hrs', 'hour', 'hours'],
  [86_400_000, 'd', 'day', 'days'],
];

const PART = /(\d+(?:\.\d+)?|\.\d+) ?(\p{L}+) ?/guy;

/**
 * A number with no unit is no duration: 30 is as likely to mean seconds as milliseconds. Zero needs none. `isFine` is
 * for a time in which fractions of a millisecond are usual.
 */
export function parseDurationMs(typed: string, isFine: boolean = false): number | undefined {
  const text = typed.trim().toLowerCase().replace(/\s+/g, ' ');
  if (text === '0') return 0;
  const parts = [...text.matchAll(PART)];
  if (parts.length === 0 || parts.map(([whole]) => whole).join('') !== text) return undefined;
  let totalMs = 0;
  let lastUnitMs = Infinity;
  for (const [, count, name] of parts) {
    const unitMs = UNITS.find((unit) => unit.includes(name!))?.[0];
    // Units must fall: `1s 5s` is a slip or a range, and hardly means six seconds.
    if (unitMs === undefined || unitMs >= lastUnitMs) return undefined;
    // Programs print 1.500s for a second and a half, but 1.500ms is more likely to mean the same.
    if (unitMs <= 1 && mayBeThousands(count!, isFine)) return undefined;
    totalMs += Number(count) * unitMs;
    lastUnitMs = unitMs;
  }
  if (totalMs > Number.MAX_SAFE_INTEGER) return undefined;
  // Rounded to the nanosecond, or 1.1s would be 1100.0000000000002.
  return Number(totalMs.toFixed(6));
}

/** Exact, and in a form that `parseDurationMs` reads. One minute stays `60s`, to match the `55s` beside it. */
export function formatDuration(ms: number): string {
  if (ms > 0 && ms < 1000) return `${ms}ms`;
  const whole = ms > 60_000 ? UNITS.findLast(([unitMs]) => unitMs > 1000 && ms % unitMs === 0) : undefined;
  return whole === undefined ? `${Number((ms / 1000).toFixed(9))}s` : `${ms / whole[0]}${whole[1]}`;
}
