/** Reads an access log in any of the formats. Every mistake is a `FileError`. */
import { pipeline } from 'node:stream/promises';
import { CsvError, type Info, parse } from 'csv-parse';
import { ENCODINGS, FileError } from '../../../config/files/read.js';
import { printable } from '../../../text/printable.js';
import { withoutSecrets } from '../../../text/secrets.js';
import { Ambiguity, CSV_OPTIONS, Table } from './csv.js';
import type { Entry } from './entry.js';
import { readLine } from './lines.js';
import { MAX_REQUESTS, RequestLog } from './request-log.js';
import { Services } from './services.js';
import { linesOf, textOf } from './text.js';

export interface Reading {
  readonly log: RequestLog;
  readonly unreadable: { readonly count: number; readonly line: number; readonly text: string } | undefined;
  readonly assumed: readonly string[];
}

const MAX_SHOWN = 120;
const FORMATS =
  "weirgate's access log, the common or combined format of nginx and Apache, Envoy's default, or a CSV with the columns time and duration_ms";

const ADDRESS = /:\/\/\S+/g;
/** A query, a credential, or what follows a name that suggests one. */
const SECRET =
  /(?<=\?|\b(?:bearer|basic) )\S+|(?<=(?:cookie|token|key|secret|passw|auth|session)[\w-]{0,20}"?[=:] ?"?)[^"]+/gi;
const shownLine = (text: string): string =>
  printable(text.replace(ADDRESS, withoutSecrets).replace(SECRET, '...').slice(0, MAX_SHOWN));

export async function readLog(path: string, onProgress: (share: number) => void, service?: string): Promise<Reading> {
  const log = new RequestLog();
  const services = new Services(service);
  let unreadable: { count: number; line: number; text: string } | undefined;
  const take = (entry: Entry | undefined, line: number, text: () => string): void => {
    if (entry === undefined) (unreadable ??= { count: 0, line, text: shownLine(text()) }).count++;
    else if (!services.note(entry)) return;
    else if (log.length < MAX_REQUESTS) log.add(entry);
    else
      throw new FileError(
        `${path} has more than the limit of ${MAX_REQUESTS.toLocaleString('en-US')} requests. Cut out its busiest hours`,
      );
  };

  const pieces = textOf(path, onProgress);
  const start = ((await pieces.next()).value as string | undefined) ?? '';
  async function* text(): AsyncGenerator<string> {
    yield start;
    yield* pieces;
  }
  const hasLines = start.split(/[\r\n]/).some((line) => readLine(line.trim()) !== undefined);
  const table = hasLines ? undefined : inFile(path, 1, () => Table.of(start));
  if (table !== undefined) await readRows(path, table, text(), take);
  else if (!hasLines && /\0[^\0]/.test(start))
    throw new FileError(`${path} is not text. It must be plain or gzipped, in ${ENCODINGS}`);
  else {
    let number = 0;
    for await (const lines of linesOf(text())) {
      for (const whole of lines) {
        const line = whole.trim();
        number++;
        if (line !== '') take(readLine(line), number, () => line);
      }
    }
  }

  services.requireOne(path);
  if (log.length > 0) return { log, unreadable, assumed: table?.assumed ?? [] };
  if (unreadable === undefined) throw new FileError(`${path} has no requests`);
  const wanted =
    table === undefined
      ? `It must be ${FORMATS}`
      : 'Each needs a time to the second, such as 2026-03-01 12:00:05, and a duration';
  throw new FileError(
    `${path} has no line that can be read. ${wanted}. Line ${unreadable.line} is: ${unreadable.text}`,
  );
}

function inFile<Result>(path: string, line: number, read: () => Result): Result {
  try {
    return read();
  } catch (error) {
    throw error instanceof Ambiguity ? new FileError(`${path}:${line}: ${error.message}`) : error;
  }
}

async function readRows(
  path: string,
  table: Table,
  text: AsyncIterable<string>,
  take: (entry: Entry | undefined, line: number, text: () => string) => void,
): Promise<void> {
  const { delimiter, skipped } = table;
  let rows = 0;
  const onRecord = (cells: string[], { lines }: Info): undefined => {
    if (++rows > skipped)
      take(
        inFile(path, lines, () => table.entryOf(cells)),
        lines,
        () => cells.join(delimiter),
      );
  };
  try {
    await pipeline(text, parse({ ...CSV_OPTIONS, delimiter, on_record: onRecord }).resume());
  } catch (error) {
    throw error instanceof CsvError
      ? new FileError(`${path}:${Number(error['lines'])}: ${printable(error.message.slice(0, MAX_SHOWN))}`)
      : error;
  }
}
