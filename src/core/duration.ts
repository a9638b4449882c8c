/** Durations as people write them in files: `500ms`, `0.5s`, `1m30s`. */

const UNIT_MS: Readonly<Record<string, number>> = {
  ms: 1,
  s: 1000,
  m: 60_000,
  min: 60_000,
  h: 3_600_000,
  d: 86_400_000,
};

const PART = /(\d+(?:\.\d+)?|\.\d+) ?(ms|s|min|m|h|d) ?/gy;

/** A number with no unit is no duration: 30 is as likely to mean seconds as milliseconds. Zero needs none. */
export function parseDurationMs(typed: string): number | undefined {
  const text = typed.trim().toLowerCase().replace(/\s+/g, ' ');
  if (text === '0') return 0;
  const parts = [...text.matchAll(PART)];
  if (parts.length === 0 || parts.map(([whole]) => whole).join('') !== text) return undefined;
  // Rounded to the nanosecond, or 1.1s would be 1100.0000000000002.
  return parts.reduce((sum, [, count, unit]) => sum + Math.round(Number(count) * UNIT_MS[unit!]! * 1e6) / 1e6, 0);
}

export function formatDuration(ms: number): string {
  const [unit, unitMs] = Object.entries(UNIT_MS).findLast(([, each]) => ms >= each && ms % each === 0) ?? ['ms', 1];
  return `${ms / unitMs}${unit}`;
}
