/** What the head of a response tells the control, and what it must not tell the caller. */
import type { Report } from '../../../cluster/attempt.js';
import type { OutcomeOf } from '../../../policy/outcomes.js';
import { askOutcomeOf } from '../../../runtime/hooks.js';
import { CODE, GRPC_STATUS, outcomeOfCode, PUSHBACK, readCode, readPushbackMs } from '../../grpc/wire.js';
import { headersByName, headerValue, indexOfHeader, type RawHeaders } from '../raw-headers.js';
import type { Head } from './receiver.js';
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

export const codeIn = (fields: RawHeaders): number => readCode(headerValue(fields, GRPC_STATUS));

/** For gRPC's answer that is only a status, which is how a call fails before it has sent a message. */
export function reportOnStatus({ headers }: Head, token: string | undefined): Report {
  const code = codeIn(headers);
  const { refusal: claimed, notice } = believedIn((name) => headerValue(headers, name), token);
  const refusal = code === CODE.OK ? undefined : claimed;
  const pushbackMs = readPushbackMs(headerValue(headers, PUSHBACK));
  return {
    outcome: refusal === undefined ? outcomeOfCode(code) : outcomeOfRefusal(refusal),
    mayHaveRun: refusal === undefined,
    notice,
    isRejection: code !== CODE.OK,
    isFinal: pushbackMs === Infinity,
    retryAfterMs: pushbackMs,
  };
}

/** For an answer that may have run. A caller that read such a claim would take it to be safe to send again. */
export function dropClaimOfRefusal({ status, headers }: Head): void {
  if (status !== 503) return;
  for (let index; (index = indexOfHeader(headers, REFUSED)) >= 0;) headers.splice(index, 2);
}
