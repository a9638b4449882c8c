/** What the head of a response tells the control, and what it must not tell the caller. */
import type { Report } from '../../../cluster/attempt.js';
import type { OutcomeOf } from '../../../policy/outcomes.js';
import { askOutcomeOf } from '../../../runtime/hooks.js';
import { headersByName, headerValue, indexOfHeader } from '../raw-headers.js';
import type { Head } from './transfer.js';
import { believedIn, outcomeOfRefusal, outcomeOfStatus, readRetryAfterMs, REFUSED } from '../../wire.js';

export function reportOn(
  { status, headers }: Head,
  token: string | undefined,
  outcomeOf: OutcomeOf | undefined,
): Report {
  const { refusal: claimed, notice } = believedIn((name) => headerValue(headers, name), token);
  const refusal = status === 503 ? claimed : undefined;
  const outcome =
    refusal === undefined
      ? ((outcomeOf && askOutcomeOf(outcomeOf, { status, headers: headersByName(headers) })) ?? outcomeOfStatus(status))
      : outcomeOfRefusal(refusal);
  return {
    outcome,
    mayHaveRun: refusal === undefined,
    carriesNotices: token !== undefined,
    notice,
    isRejection: status >= 400,
    staysOpen: refusal === undefined,
    retryAfterMs:
      outcome === 'success'
        ? undefined
        : readRetryAfterMs(headerValue(headers, 'retry-after'), headerValue(headers, 'date')),
  };
}

/** For an answer that may have run. A caller that read such a claim would take it to be safe to send again. */
export function dropClaimOfRefusal({ status, headers }: Head): void {
  if (status !== 503) return;
  for (let index; (index = indexOfHeader(headers, REFUSED)) >= 0;) headers.splice(index, 2);
}
