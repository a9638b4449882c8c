/** Turns the head of a response into a report for the control. */
import type { Report } from '../cluster/attempts.js';
import type { OutcomeOf } from '../core/outcomes.js';
import { askOutcomeOf } from '../runtime/hooks.js';
import { headersByName, headerValue } from './raw-headers.js';
import type { Head } from './transfer.js';
import {
  ATTEMPT,
  bareValue,
  keyword,
  outcomeOfRefusal,
  outcomeOfStatus,
  readRetryAfterMs,
  REFUSED,
  STATE,
} from './wire.js';

/**
 * A refusal speaks for one hop. A service may do its work, call another, and relay that one's 503 with its headers.
 * So the headers are believed only beside the token of this very attempt.
 */
export function reportOn(
  { status, headers }: Head,
  token: string | undefined,
  outcomeOf: OutcomeOf | undefined,
): Report {
  const echoed = headerValue(headers, ATTEMPT);
  const isBelieved = echoed !== undefined && bareValue(echoed) === token;
  const refusal = isBelieved && status === 503 ? keyword(headerValue(headers, REFUSED)) || undefined : undefined;
  const state = isBelieved ? keyword(headerValue(headers, STATE)) : undefined;

  const outcome =
    refusal === undefined
      ? ((outcomeOf && askOutcomeOf(outcomeOf, { status, headers: headersByName(headers) })) ?? outcomeOfStatus(status))
      : outcomeOfRefusal(refusal);
  return {
    outcome,
    mayHaveRun: refusal === undefined,
    carriesNotices: token !== undefined,
    notice: state === 'draining' || state === 'tripped' || state === 'degraded' ? state : undefined,
    retryAfterMs:
      outcome === 'success'
        ? undefined
        : readRetryAfterMs(headerValue(headers, 'retry-after'), headerValue(headers, 'date')),
  };
}
