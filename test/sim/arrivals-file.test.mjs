import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { loadScenario } from '../../dist/sim/scenario-file.js';
import { simulate } from '../support/simulate.mjs';

const folder = mkdtempSync(join(tmpdir(), 'weirgate-arrivals-'));
afterAll(() => rmSync(folder, { recursive: true }));

function load(contents, name = 'calls.csv') {
  writeFileSync(join(folder, 'calls.csv'), contents);
  writeFileSync(join(folder, 'fleet.yaml'), `nodes: { spread: 0 }\narrivals: ${name}`);
  return loadScenario(join(folder, 'fleet.yaml'));
}

test.for(
  Object.entries({
    'a header': 'at_ms,cost\n0,1\n250.5,2.5\n',
    'no header': '0,1\n250.5,2.5',
    'further columns': '0,1,a\n250.5,2.5,"b,c"\n',
    'columns in another order': 'key,Cost,AT_MS\na,1,0\nb,2.5,250.5\n',
    'rows in another order': '250.5,2.5\n0,1\n',
    'comments, empty rows and spaces': '# Monday; all day\n\n 0 , 1\r\n,\r\n"250.5","2.5"\r\n',
    semicolons: 'at_ms;cost\n0;1\n250.5;2.5\n',
    'tabs in UTF-16': Buffer.from('\ufeffat_ms\tcost\r\n0\t1\r\n250.5\t2.5\r\n', 'utf16le'),
  }),
)('a file beside the scenario reads the same with %s', ([, contents]) => {
  expect(load(contents).arrivals).toEqual([
    { atMs: 0, cost: 1 },
    { atMs: 250.5, cost: 2.5 },
  ]);
});

test.for([
  ['seconds,cost\n1,1', ':1: The first row must be a call, or name the columns at_ms and cost, but is "seconds,cost"'],
  ['at_ms,cost\n', ':1: There are no calls'],
  ['0,1\n\n5', ':3: cost must be a number that is not negative, but is ""'],
  ['0,1\n#N/A,1', ':2: at_ms must be a number that is not negative, but is "#N/A"'],
  ['-5,1', ':1: at_ms must be a number that is not negative, but is "-5"'],
  ['0;1\n5;1,5', ':2: cost must be a number that is not negative, but is "1,5". Write a number with'],
  ['0;1\n1.500;1', ':2: at_ms must be a number that is not negative, but is "1.500". Write a number with'],
  ['0,1\n1,500,2', ':2: This row has 3 cells, and the first has 2'],
  ['0,1\n60000,1', ":2: at_ms is 60000, and must lie within the scenario's duration, which is 60s"],
  ['0,1e999', ':1: cost is Infinity, and the limit is 1000000'],
  ['0,1\n5,"1', ':2: Quote Not Closed'],
  ['PK\x03\x04\0\0', ':1: This is not text'],
])('%j is refused with its line', ([contents, message]) => {
  expect(() => load(contents)).toThrow(`calls.csv${message}`);
});

test('a file that is missing or too large is named', () => {
  expect(() => load('', 'other.csv')).toThrow('other.csv cannot be read: there is no such file');
  expect(() => load('0,1\n'.repeat(300_000))).toThrow('calls.csv is larger than the limit of 1 MiB');
});

test("each row makes one call at its time, whose cost multiplies its kind's", () => {
  load('1000,1\n3000,5\n');
  const nodes = { serviceTime: '50ms', spread: 0, roundTrip: 0 };
  const { good, series } = simulate({ nodes, calls: { cost: 2 }, arrivals: join(folder, 'calls.csv') }, 'none');
  expect(good).toBe(2);
  expect([1000, 3000].map((ms) => Math.round(series.medianMs[ms / series.stepMs] / 100))).toEqual([1, 5]);
});
