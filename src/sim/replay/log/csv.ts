/** A table with the time and the duration of each request, and perhaps its route and status. */
import { parse } from 'csv-parse/sync';
import { mayBeThousands, SEPARATOR_ADVICE } from '../../../config/numerals.js';
import { shown } from '../../../text/shown.js';
import { type Entry, fateOf, routeOf, UNIT_MS } from './entry.js';
import { readDate, readTimeOfDay } from './times.js';

/** A cell that could mean two things. To skip its row would bend the result, so the whole file is turned down. */
export class Ambiguity extends Error {}

export const CSV_OPTIONS = {
  record_delimiter: ['\r\n', '\n', '\r'],
  relax_column_count: true,
  relax_quotes: true,
  trim: true,
  skip_records_with_empty_values: true,
  max_record_size: 65_536,
};

const DELIMITERS = [';', '\t', ',', '|'];
const MAX_TITLE_ROWS = 20;
const DAY_MS = 86_400_000;
const LEAP_MS = 3_600_000;
const UNIT = String.raw`(?: (?:in )?(ms|millis|milliseconds?|s|secs?|seconds?|[uµμ]s|micros|microseconds?|utc))?`;
const HEADINGS = {
  time: new RegExp(
    String.raw`^(?:timestamp|time ?stamp|date ?time|(?:start|arrival)(?:ed)?(?: time| at)?|time|date|ts|at|t)${UNIT}$`,
  ),
  duration: new RegExp(
    String.raw`^(?:(?:request |response )?(?:duration|latency)|elapsed|(?:request|response|service) ?time|time taken|took)${UNIT}$`,
  ),
  route: /^(?:route|path|url|uri|endpoint|request)$/,
  method: /^method$/,
  status: /^(?:(?:http|response|sc) )?(?:status(?: ?code)?|code)$/,
};
const TIMESTAMP = new RegExp(`^(?:time ?stamp|date ?time)${UNIT}$`);
const AMOUNT = /^(\d[\d.,'’\s]*?|[.,]\d+)(e[+-]?\d+)?\s*(ms|s|[uµμ]s)?$/i;
/** Since 1970, a count of seconds has ten digits in our years, and one of milliseconds thirteen. */
const EPOCH_UNITS = [
  [1e17, 1e-6],
  [1e14, 1e-3],
  [1e11, 1],
  [1e8, 1000],
] as const;
/** The years 2000 to 2099, as a spreadsheet counts them. */
const SERIAL_DAYS = { from: 36_526, to: 73_051 };

const unitMsOf = (word: string | undefined): number | undefined =>
  word === undefined || word === 'utc'
    ? undefined
    : UNIT_MS[/^(ms|milli)/i.test(word) ? 'ms' : /^s/i.test(word) ? 's' : 'us'];

const plain = (heading: string): string =>
  heading
    .replace(/(?<=[a-z])(?=[A-Z])/g, ' ')
    .toLowerCase()
    .replace(/[^\p{L}]+/gu, ' ')
    .trim();

const isHeadings = (row: readonly string[]): boolean =>
  [HEADINGS.time, HEADINGS.duration].every((form) => row.some((cell) => form.test(plain(cell))));

type Columns = Record<keyof typeof HEADINGS, number>;

export class Table {
  readonly delimiter: string;
  /** How many rows come before the first request. */
  readonly skipped: number;
  readonly #headings: readonly string[];
  readonly #columns: Columns;
  readonly #timeUnitMs: number | undefined;
  readonly #durationUnitMs: number | undefined;
  /** A column of dates beside the column of times. */
  readonly #dateColumn: number;
  #onlyDate: string | undefined;
  #lastOfDayMs: number | undefined;
  /** What times of day have shown so far. */
  readonly #seen = { midnight: false, leapAhead: false, leapBack: false };
  /** Set once a time has been a small number with no unit. */
  #hasBareTimes = false;

  /** Gives nothing if the start of the file is no such table. */
  static of(start: string): Table | undefined {
    const tables = DELIMITERS.map((delimiter) => ({ delimiter, rows: firstRows(start, delimiter) }));
    for (const { delimiter, rows } of tables) {
      const at = rows.findIndex(isHeadings);
      if (at >= 0) return new Table(delimiter, at + 1, rows[at]!.map(plain));
    }
    for (const {
      delimiter,
      rows: [first = []],
    } of tables) {
      const table = new Table(delimiter, 0, [
        'time',
        'duration',
        ...first.slice(2).map((cell) => (cell.includes('/') ? 'route' : '')),
      ]);
      if (first.length >= 2 && table.entryOf(first) !== undefined) return table;
    }
    return undefined;
  }

  private constructor(delimiter: string, skipped: number, headings: readonly string[]) {
    const dateColumn = headings.indexOf(headings.includes('date') ? 'date' : 'day');
    const find = (form: RegExp): number => headings.findIndex((heading, i) => i !== dateColumn && form.test(heading));
    const columns = Object.fromEntries(Object.entries(HEADINGS).map(([name, form]) => [name, find(form)])) as Columns;
    // Beside a timestamp, a plain "time" is some duration.
    if (find(TIMESTAMP) >= 0) columns.time = find(TIMESTAMP);
    this.#dateColumn = columns.time < 0 ? -1 : dateColumn;
    if (columns.time < 0) columns.time = dateColumn;
    this.delimiter = delimiter;
    this.skipped = skipped;
    this.#columns = columns;
    this.#headings = headings;
    this.#timeUnitMs = unitMsOf(HEADINGS.time.exec(headings[columns.time]!)![1]);
    this.#durationUnitMs = unitMsOf(HEADINGS.duration.exec(headings[columns.duration]!)![1]);
  }

  /** For once its rows have been read. */
  get assumed(): string[] {
    return [
      ...(this.#hasBareTimes
        ? ['The times have no unit, and are taken for seconds. Name the column time_ms if they are not.']
        : []),
      ...(this.#columns.status < 0 ? ['No column is named status, so every request counts as served.'] : []),
    ];
  }

  /** Gives nothing for a row that is no request. */
  entryOf(cells: readonly string[]): Entry | undefined {
    const cell = (name: keyof Columns): string => cells[this.#columns[name]]?.normalize('NFKC').trim() ?? '';
    const timeMs = this.#timeOf(cell('time'), cells[this.#dateColumn]);
    const width = this.#headings.length;
    if (!Number.isFinite(timeMs)) {
      if (isHeadings(cells) && this.#headings.some((heading, i) => heading !== plain(cells[i] ?? '')))
        throw new Ambiguity(
          'These headings differ from the first, as if two tables had been joined. Make them the same',
        );
      return undefined;
    }
    if (cells.slice(width).some((each) => each !== ''))
      throw new Ambiguity(`This row has ${cells.length} cells, and the first has ${width}. ${SEPARATOR_ADVICE}`);
    const duration = this.#amountOf(cell('duration'));
    if (duration === undefined) return undefined;
    const unitMs = duration.unitMs ?? this.#durationUnitMs;
    const [, method = cell('method') || 'GET', target] = /^(?:([A-Z]+) )?(\S*)/.exec(cell('route'))!;
    return {
      format: 'CSV',
      timeMs,
      route: target === '' ? '*' : routeOf(method.toUpperCase(), target!),
      fate: fateOf(statusIn(cell('status'))),
      duration: duration.value * (unitMs ?? 1),
      lacksUnit: unitMs === undefined,
    };
  }

  #timeOf(cell: string, date: string | undefined): number {
    const text = (date !== undefined && /^\d\d?:/.test(cell) ? `${date} ${cell}` : cell).replace(/\s+/g, ' ');
    if (!text.includes(':')) {
      const { value = NaN, unitMs = this.#timeUnitMs } = this.#amountOf(text) ?? {};
      if (/e/i.test(text) && value >= 1e8)
        throw new Ambiguity(`The time ${shown(text)} has lost digits. Save the column as text, or as a number in full`);
      const known = unitMs ?? EPOCH_UNITS.find(([least]) => value >= least)?.[1];
      if (known === undefined && !this.#hasBareTimes && value >= SERIAL_DAYS.from && value < SERIAL_DAYS.to)
        throw new Ambiguity(
          `The time ${shown(text)} could be seconds, or a spreadsheet's days. Format the column as dates, or name it time_s`,
        );
      this.#hasBareTimes ||= known === undefined && value >= 0;
      return value * (known ?? 1000);
    }
    const ofDay = readTimeOfDay(text);
    if (ofDay === undefined) return readDate(text);
    // Midnight may have passed, so it counts on the day that puts it nearest to the row before.
    const days = ofDay.date === '' ? Math.round(((this.#lastOfDayMs ?? ofDay.ms) - ofDay.ms) / DAY_MS) : 0;
    const ms = ofDay.ms + days * DAY_MS;
    if (Number.isFinite(ms)) this.#noteTimeOfDay(ms, days !== 0);
    if (ofDay.date === (this.#onlyDate ??= ofDay.date)) return ms;
    throw new Ambiguity(`In ${shown(text)}, the day or the month could come first. Write dates as 2026-03-01`);
  }

  #noteTimeOfDay(ms: number, isOtherDay: boolean): void {
    const seen = this.#seen;
    const stepMs = ms - (this.#lastOfDayMs ?? ms);
    this.#lastOfDayMs = ms;
    seen.midnight ||= isOtherDay;
    seen.leapAhead ||= stepMs > LEAP_MS;
    seen.leapBack ||= stepMs < -LEAP_MS;
    if (seen.midnight && seen.leapAhead && seen.leapBack)
      throw new Ambiguity(
        'The times have no dates and are out of order, so their days are unknown. Sort by time, or add dates',
      );
  }

  #amountOf(cell: string): { readonly value: number; readonly unitMs: number | undefined } | undefined {
    const [, digits, exponent = '', unit] = AMOUNT.exec(cell) ?? [];
    if (digits === undefined) return undefined;
    // Those who separate cells with semicolons mostly write 1500 as 1.500, and 1.5 as 1,5.
    const hasCommas = this.delimiter === ';';
    const numeral = digits.replace(',', '.');
    const isOtherMark = hasCommas !== digits.includes(',');
    if ((isOtherMark && mayBeThousands(numeral, false)) || !/^\d*\.?\d*$/.test(numeral))
      throw new Ambiguity(`${shown(cell)} could be read in two ways. ${SEPARATOR_ADVICE}`);
    return { value: Number(numeral + exponent), unitMs: unitMsOf(unit) };
  }
}

function statusIn(cell: string): number {
  if (/^[1-5]\d\d\b/.test(cell)) return Number.parseInt(cell);
  if (cell === '' || cell === '-') return 200;
  throw new Ambiguity(`${shown(cell)} is no HTTP status. Write one, or rename that column to leave it out`);
}

function firstRows(start: string, delimiter: string): string[][] {
  try {
    return parse(start, { ...CSV_OPTIONS, delimiter, to: MAX_TITLE_ROWS, skip_records_with_error: true });
  } catch {
    return [];
  }
}
