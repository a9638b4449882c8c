/** Reads the calls of a CSV file whose rows are `at_ms,cost`. */
import { CsvError, parse } from 'csv-parse/sync';
import { formatDuration } from '../config/duration.js';
import { ENCODINGS, FileError, readText } from '../config/files/read.js';
import { mayBeThousands, SEPARATOR_ADVICE } from '../config/numerals.js';
import { printable } from '../text/printable.js';
import type { Arrival } from './scenario.js';

interface Row {
  readonly cells: readonly string[];
  readonly line: number;
}

const COLUMNS = ['at_ms', 'cost'] as const;
const NUMERAL = /^(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?$/i;
const MAX_COST = 1e6;
const MAX_SHOWN = 40;

const shown = (text: string): string => printable(JSON.stringify(text.slice(0, MAX_SHOWN)));

/** In order of time. Throws a `FileError` that names the line. */
export function readArrivals(path: string, durationMs: number): Arrival[] {
  const text = readText(path);
  const mistake = (line: number, problem: string): FileError => new FileError(`${path}:${line}: ${problem}`);
  if (text.includes('\0')) throw mistake(1, `This is not text. Save the file as CSV in ${ENCODINGS}`);
  const delimiter = delimiterOf(text);
  const rows = rowsOf(text, delimiter, mistake);
  const header =
    rows[0]?.cells.slice(0, COLUMNS.length).every((cell) => !/^[+-]?\.?\d/.test(cell)) === true
      ? rows.shift()
      : undefined;
  const [atColumn, costColumn] = COLUMNS.map((name, place) => {
    const column = header?.cells.findIndex((cell) => cell.toLowerCase().replace(/[ -]/, '_') === name) ?? place;
    if (column >= 0) return column;
    const found = shown(header!.cells.join(delimiter));
    throw mistake(header!.line, `The first row must be a call, or name the columns at_ms and cost, but is ${found}`);
  });
  if (rows.length === 0) throw mistake(1, 'There are no calls. Each row is at_ms,cost, such as 250,1.5');

  const arrivals = rows.map(({ cells, line }) => {
    const numberIn = (name: string, cell: string = ''): number => {
      // Those who separate cells with semicolons mostly write 1500 as 1.500.
      if (NUMERAL.test(cell) && !(delimiter === ';' && mayBeThousands(cell, false))) return Number(cell);
      const advice = /\d[,.'\s]\d/.test(cell) && !cell.startsWith('-') ? `. ${SEPARATOR_ADVICE}` : '';
      throw mistake(line, `${name} must be a number that is not negative, but is ${shown(cell)}${advice}`);
    };
    const [atMs, cost] = [numberIn('at_ms', cells[atColumn!]), numberIn('cost', cells[costColumn!])];
    if (atMs >= durationMs)
      throw mistake(
        line,
        `at_ms is ${atMs}, and must lie within the scenario's duration, which is ${formatDuration(durationMs)}`,
      );
    if (cost > MAX_COST) throw mistake(line, `cost is ${cost}, and the limit is ${MAX_COST}`);
    // A number with a bare comma in it would otherwise be read as two cells.
    const width = (header ?? rows[0]!).cells.length;
    if (cells.slice(width).some((cell) => cell !== ''))
      throw mistake(line, `This row has ${cells.length} cells, and the first has ${width}. ${SEPARATOR_ADVICE}`);
    return { atMs, cost };
  });
  return arrivals.sort((a, b) => a.atMs - b.atMs);
}

/** The first one in the file, comments aside. Only one may count, or a decimal comma would split its cell. */
function delimiterOf(text: string): string {
  return /^(?!# )[^,;\t\r\n]*([,;\t])/m.exec(text)?.[1] ?? ',';
}

function rowsOf(text: string, delimiter: string, mistake: (line: number, problem: string) => FileError): Row[] {
  const rows: Row[] = [];
  try {
    parse(text, {
      delimiter,
      record_delimiter: ['\r\n', '\n', '\r'],
      // With its space, or a spreadsheet's #N/A would hide its row.
      comment: '# ',
      comment_no_infix: true,
      trim: true,
      relax_column_count: true,
      skip_records_with_empty_values: true,
      on_record: (cells, { lines }) => void rows.push({ cells: cells.map((cell) => cell.trim()), line: lines }),
    });
  } catch (error) {
    throw error instanceof CsvError ? mistake(Number(error['lines']), printable(error.message)) : error;
  }
  return rows;
}
