/** A log's requests in order of arrival, with each time in milliseconds. */
import { FileError } from '../../config/files/read.js';
import type { Random } from '../../policy/clock.js';
import { counted, longSpan } from '../../text/numbers.js';
import { type Fate, type Unit, UNIT_MS } from './log/entry.js';
import type { Reading } from './log/read.js';
import type { RequestLog } from './log/request-log.js';
import { indicesWhere, quantileOf } from './numbers.js';

const UNIT_NAMES = { s: 'seconds', ms: 'milliseconds', us: 'microseconds' };
/** An answer that took longer than both was a stream, which holds no worker. */
const LONGEST = { ms: 60_000, medians: 100 };

export class Trace {
  readonly log: RequestLog;
  /** From the first. */
  readonly arrivalsMs: Float64Array;
  /** The place of each in the log. */
  readonly #lines: Uint32Array;
  readonly #unitMs: number;

  /** What it has to assume, it adds to `assumed`. */
  constructor({ log, assumed: inReading }: Reading, givenUnit: Unit | undefined, random: Random, assumed: string[]) {
    this.log = log;
    this.#unitMs = UNIT_MS[givenUnit ?? unitOf(log, assumed)];
    assumed.push(...inReading);
    const coarse = indicesWhere(log.length, (line) => log.isCoarse(line)).length;
    const which = coarse === log.length ? 'The times' : `The times of ${counted(coarse, 'request')}`;
    if (coarse > 0) assumed.push(`${which} are whole seconds, so each request is placed at random within its second.`);
    const timed = indicesWhere(log.length, (line) => this.#durationOf(line) > 0);
    const medianMs =
      quantileOf(
        Float32Array.from(timed, (line) => this.#durationOf(line)),
        0.5,
      ) || 0;
    const longestMs = Math.max(LONGEST.ms, LONGEST.medians * medianMs);
    const isStream = (line: number): boolean => log.fateOf(line) === 'served' && this.#durationOf(line) > longestMs;
    const lines = indicesWhere(log.length, (line) => log.fateOf(line) !== 'tunnel' && !isStream(line));
    if (lines.length === 0)
      throw new FileError('The log has only WebSockets and other tunnels, which cannot be replayed');
    if (lines.length < log.length)
      assumed.push(
        `WebSockets, and answers of over ${longSpan(longestMs)} such as downloads, are left out: ${counted(log.length - lines.length, 'request')}.`,
      );
    const times = log.timesMs.slice(0, log.length).map((timeMs, line) => {
      return timeMs + (log.isCoarse(line) ? 1000 * random() : 0) - (log.isEnd(line) ? this.#durationOf(line) : 0);
    });
    this.#lines = lines.sort((a, b) => times[a]! - times[b]!);
    this.arrivalsMs = Float64Array.from(lines, (line) => times[line]! - times[lines[0]!]!);
  }

  get length(): number {
    return this.#lines.length;
  }

  /** From the request `first` to the one before `end`, in whole seconds. */
  spanMs(first: number = 0, end: number = this.length): number {
    return 1000 * (Math.floor((this.arrivalsMs[end - 1]! - this.arrivalsMs[first]!) / 1000) + 1);
  }

  fateOf(i: number): Fate {
    return this.log.fateOf(this.#lines[i]!);
  }

  routeOf(i: number): number {
    return this.log.routes[this.#lines[i]!]!;
  }

  timeoutMsOf(i: number): number {
    return this.log.timeoutsMs[this.#lines[i]!]!;
  }

  /** As its caller saw it. `NaN` where the log has none. */
  durationMsOf(i: number): number {
    return this.#durationOf(this.#lines[i]!);
  }

  reachedNodeAt(i: number): number {
    return this.arrivalsMs[i]! + this.log.waitsMs[this.#lines[i]!]!;
  }

  atNodeMsOf(i: number): number {
    return this.durationMsOf(i) - this.log.waitsMs[this.#lines[i]!]!;
  }

  #durationOf(line: number): number {
    return this.log.durations[line]! * (this.log.lacksUnit(line) ? this.#unitMs : 1);
  }
}

function unitOf(log: RequestLog, assumed: string[]): Unit {
  const values = Float32Array.from(
    indicesWhere(log.length, (line) => log.lacksUnit(line)),
    (line) => log.durations[line]!,
  );
  if (values.length === 0) return 'ms';
  const isCsv = log.formats.includes('CSV');
  // Apache has %D for microseconds, %{ms}T, and %T for seconds.
  if (!isCsv && quantileOf(values, 0.5) < 1000)
    throw new FileError('The number at the end of each line could be in any unit. Give --duration-unit s, ms or us');
  const unit = !isCsv ? 'us' : values.some((value) => value % 1 !== 0) && quantileOf(values, 0.5) < 1 ? 's' : 'ms';
  const what = isCsv
    ? 'The durations have no unit, and are taken for'
    : 'The number that ends each line is taken for a duration in';
  assumed.push(`${what} ${UNIT_NAMES[unit]} (--duration-unit).`);
  return unit;
}
