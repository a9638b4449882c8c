/** A status as lines of text: health first, then the tables, then the last changes. */
import type { Status } from '../../admin/status.js';
import { counted } from '../../text/numbers.js';
import { printable } from '../../text/printable.js';
import { type Row, tableLines } from '../printing.js';
import type { Paint } from '../../terminal/terminal.js';
import { type Table, tablesOf } from './tables.js';

export const MAX_ROWS = 20;
const MAX_CHANGES = 8;
const COLOURS = { ok: 'green', warn: 'yellow', error: 'red' } as const;

/** Each list has up to `mostRows` rows. */
export function statusLines(status: Status, mostRows: number, paint: Paint): string[] {
  const { health, time, workers } = status;
  const findings = health.findings.map(({ level, kind, name, message }) => [level, `${kind} ${name}: ${message}`]);
  const changes = status.changes
    .slice(-Math.min(mostRows, MAX_CHANGES))
    .map((change) => [timeOf(change.time, time), change.name, change.message]);
  const history: Table = { noun: 'change', headings: ['TIME', 'IN', 'CHANGE'], rows: changes };
  return [
    healthLine(health.level, time, paint),
    ...[...tableLines(findings.slice(0, mostRows)), ...leftOut(findings, mostRows, 'finding')].map(
      (line) => `  ${line}`,
    ),
    ...(workers === undefined ? [] : [`  These are the sums of ${counted(workers.answered.length, 'worker')}.`]),
    ...linesOfTables([...tablesOf(status), ...(changes.length > 0 ? [history] : [])], mostRows, paint),
  ];
}

export function healthLine(level: Status['health']['level'], time: number, paint: Paint): string {
  return `Health at ${timeOf(time, time)}: ${paint(COLOURS[level] ?? 'bold', printable(level))}`;
}

export function linesOfTables(tables: readonly Table[], mostRows: number, paint: Paint): string[] {
  return tables.flatMap(({ noun, headings, rows }) => {
    const [head, ...body] = tableLines([headings, ...rows.slice(0, mostRows)]);
    return ['', paint('bold', head!), ...body, ...leftOut(rows, mostRows, noun)];
  });
}

/** Shortens the lists before it cuts off the end. */
export function linesWithin(height: number, linesOf: (mostRows: number) => string[]): string[] {
  let lines: string[] = [];
  for (let mostRows = MAX_ROWS; mostRows > 0; mostRows--) {
    lines = linesOf(mostRows);
    if (lines.length <= height) return lines;
  }
  const kept = Math.max(1, height - 1);
  return [...lines.slice(0, kept), ...leftOut(lines, kept, 'line')].slice(0, Math.max(0, height));
}

function leftOut(all: readonly (Row | string)[], shown: number, noun: string): string[] {
  return all.length > shown ? [`... and ${counted(all.length - shown, `more ${noun}`)}`] : [];
}

/** Local time, with its date unless that is today's. */
function timeOf(time: number, now: number): string {
  const inLocalZone = (ms: number): string => new Date(ms - new Date(ms).getTimezoneOffset() * 60_000).toISOString();
  const [date, clock] = inLocalZone(time).slice(0, 19).split('T');
  return inLocalZone(now).startsWith(date!) ? clock! : `${date} ${clock}`;
}
