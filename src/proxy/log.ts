/** The proxy's log: JSON lines on stderr, or plain lines at a terminal. It never holds up a request, and never floods. */
import { type Logger, pino, stdTimeFunctions } from 'pino';
import type { Clock } from '../policy/clock.js';
import { oneOf, type Rules } from '../config/options.js';
import { printable } from '../text/printable.js';
import type { Change } from '../telemetry/event-log.js';

const LEVELS = ['info', 'warn', 'error', 'silent'] as const;
const FORMATS = ['auto', 'json', 'text'] as const;

export type Level = Exclude<(typeof LEVELS)[number], 'silent'>;

export interface LogSettings {
  level?: (typeof LEVELS)[number];
  format?: (typeof FORMATS)[number];
}

export const LOG_RULES: Rules<LogSettings> = { level: oneOf(LEVELS), format: oneOf(FORMATS) };

/** What a line is about. Each subject has an allowance of its own for each event. */
export interface Subject {
  readonly listener?: string;
  readonly cluster?: string;
}

export interface Output {
  readonly isTerminal: boolean;
  write(line: string): unknown;
}

const PERIOD_MS = 10_000;
const LINES_PER_PERIOD = 10;

export class Log {
  readonly #output: Output;
  readonly #clock: Clock;
  readonly #pino: Logger;
  /** How many lines each subject and event has asked for in its period. */
  readonly #counts = new Map<string, number>();
  #isText = false;

  constructor(output: Output, clock: Clock) {
    this.#output = output;
    this.#clock = clock;
    this.#pino = pino(
      {
        base: { name: 'weirgate' },
        timestamp: stdTimeFunctions.isoTime,
        formatters: { level: (level) => ({ level }) },
      },
      { write: (line) => void output.write(`${this.#isText ? asText(line) : printable(line.trimEnd())}\n`) },
    );
    this.configure({});
  }

  configure({ level = 'info', format = 'auto' }: LogSettings): void {
    this.#pino.level = level;
    this.#isText = format === 'text' || (format === 'auto' && this.#output.isTerminal);
  }

  writeChange(subject: Subject, { level, event, message, detail }: Change): void {
    if (level !== 'debug') this.write(level, event, subject, message, { detail });
  }

  write(level: Level, event: string, subject: Subject, message: string, details: object = {}): void {
    const key = `${level} ${event} ${subject.listener} ${subject.cluster}`;
    const count = (this.#counts.get(key) ?? 0) + 1;
    this.#counts.set(key, count);
    if (count <= LINES_PER_PERIOD) this.#pino[level]({ event, ...subject, ...details }, '%s', message);
    if (count > 1) return;
    this.#clock.setBackgroundTimer(PERIOD_MS, () => {
      const suppressed = this.#counts.get(key)! - LINES_PER_PERIOD;
      this.#counts.delete(key);
      if (suppressed <= 0) return;
      this.#pino[level]({ event, ...subject, suppressed }, '%d more "%s" lines were left out', suppressed, event);
    });
  }
}

function asText(line: string): string {
  const { time, level, listener, cluster, msg } = JSON.parse(line) as Record<string, string | undefined>;
  const subject = [listener, cluster].filter((name) => name !== undefined).join(' > ');
  const clock = new Date(time!).toTimeString().slice(0, 'hh:mm:ss'.length);
  return printable(`${clock} ${level!.padEnd(5)} ${subject === '' ? '' : `[${subject}] `}${msg}`);
}
