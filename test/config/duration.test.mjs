import fc from 'fast-check';
import { expect, test } from 'vitest';
import { formatDuration, parseDurationMs } from '../../src/config/duration.js';

test.for([
  ['0', 0],
  ['500ms', 500],
  ['.5s', 500],
  ['1.1s', 1100],
  ['1.500s', 1500],
  ['0.125ms', 0.125],
  ['1m30s', 90_000],
  [' 1 MIN\u00a030 Sec ', 90_000],
  ['2 hours', 7_200_000],
  ['7d', 604_800_000],
  ['250µs', 0.25],
])('%j is %d ms', ([text, ms]) => {
  expect(parseDurationMs(text)).toBe(ms);
});

test.for([
  '',
  '30',
  's',
  '-1s',
  '1,5s',
  '1,000ms',
  '1.500ms',
  '12.345 us',
  '1m30',
  '1s 5s',
  '30s1m',
  '1-2s',
  '1 month',
  '0:30',
  '1e3ms',
])('%j is no duration', (text) => {
  expect(parseDurationMs(text)).toBeUndefined();
});

test('a duration is shown in the unit that a person would pick', () => {
  const shown = [0, 0.01, 500, 20_500, 60_000, 90_000, 120_000, 3_600_000, 604_800_000].map(formatDuration);
  expect(shown).toEqual(['0s', '0.01ms', '500ms', '20.5s', '60s', '90s', '2m', '1h', '7d']);
});

test('what is shown reads back as the same duration', () => {
  const durations = fc.tuple(fc.nat(100_000), fc.constantFrom(0.01, 1, 1000, 60_000));
  fc.assert(
    fc.property(durations, ([count, unitMs]) => {
      const ms = Number((count * unitMs).toFixed(2));
      expect(parseDurationMs(formatDuration(ms))).toBe(ms);
    }),
    { seed: 1, numRuns: 1000 },
  );
});
