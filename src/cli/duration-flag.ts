import { parseDurationMs } from '../config/duration.js';
import { numeralAdvice } from '../config/numerals.js';
import { shown } from '../text/shown.js';
import { UsageError } from '../terminal/usage-error.js';

/** In milliseconds. */
export function readDuration(flag: string, typed: string): number {
  const ms = parseDurationMs(typed);
  if (ms !== undefined) return ms;
  const number = typed.trim();
  const advice = numeralAdvice(typed);
  throw new UsageError(
    /^[\d.]+$/.test(number) && advice === undefined
      ? `${flag} needs a unit, since ${number} could mean seconds or milliseconds. Write ${number}ms or ${number}s`
      : `${flag} must be a duration such as 500ms, 2s or 1m30s, but is ${shown(typed)}${advice ? `. ${advice}` : ''}`,
  );
}
