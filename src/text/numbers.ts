/** Numbers for people, the same in every locale. */

export const NO_VALUE = '-';

/** To three significant digits. */
export function roughly(value: number): string {
  return value.toLocaleString('en-US', { maximumSignificantDigits: 3 });
}

export function counted(count: number, noun: string): string {
  return `${count.toLocaleString('en-US')} ${noun}${count === 1 ? '' : 's'}`;
}

/** Only none is 0% and only all is 100%: a single failed call must not be rounded away. */
export function percentage(part: number, whole: number): string {
  if (whole === 0) return NO_VALUE;
  if (part === 0 || part === whole) return part === 0 ? '0%' : '100%';
  const percent = (100 * part) / whole;
  return percent < 0.1 ? '<0.1%' : percent > 99.9 ? '>99.9%' : `${percent.toFixed(1)}%`;
}

/** In at most six characters. */
export function latency(ms: number | null): string {
  if (ms === null) return NO_VALUE;
  if (ms < 1) return `${Number(ms.toFixed(2))}ms`;
  if (ms < 999.5) return `${roughly(ms)}ms`;
  return ms < 999_500 ? `${roughly(ms / 1000)}s` : `${Number((ms / 3_600_000).toFixed(ms < 3.6e7 ? 2 : 0))}h`;
}

/** For a sentence: `40 ms`, `4.2 s`. */
export function timeSpan(ms: number): string {
  return ms < 999.5 ? `${Number(ms.toPrecision(ms < 10 ? 2 : 3))} ms` : `${Number((ms / 1000).toFixed(1))} s`;
}

/** For a sentence: `90 s`, `12 min`, `7.5 h`. */
export function longSpan(ms: number): string {
  if (ms < 300_000) return timeSpan(ms);
  return ms < 7_200_000 ? `${Math.round(ms / 60_000)} min` : `${Number((ms / 3_600_000).toFixed(1))} h`;
}

/** For a sentence. */
export function percent(share: number): string {
  return `${Number((100 * share).toPrecision(share < 1 && share > 0.99 ? 4 : 2))}%`;
}
