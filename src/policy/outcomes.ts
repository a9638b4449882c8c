/** What an attempt showed, and everything that follows from it. Each protocol maps its answers to these. */

export type Outcome =
  | 'success'
  | 'failure'
  | 'timeout'
  | 'overloaded'
  | 'over-quota'
  | 'degraded'
  | 'tripped'
  | 'draining'
  | 'unsent'
  | 'cancelled';

export interface Effects {
  /** The last three take the node out, and name the cause. */
  readonly health: 'good' | 'bad' | 'bad-unless-full' | 'unchanged' | 'tripped' | 'draining' | 'unreachable';
  readonly window: 'answer' | 'refusal' | 'abandoned' | 'unchanged';
  /** `over-quota` counts against the call's tenant, and `rejected` against its route. */
  readonly throttle: 'accepted' | 'rejected' | 'over-quota' | 'uncounted';
  /** Whatever stands here, an attempt that may have run is repeated only if its call is idempotent. */
  readonly resend: 'never' | 'from-budget' | 'free';
  /** Whether it shows that the node is alive, as a heartbeat would. */
  readonly answered: boolean;
}

type Row = [Effects['health'], Effects['window'], Effects['throttle'], Effects['resend'], answered: boolean];

const row = (...[health, window, throttle, resend, answered]: Row): Effects => ({
  health,
  window,
  throttle,
  resend,
  answered,
});

// prettier-ignore
export const EFFECTS: Readonly<Record<Outcome, Effects>> = {
  //                 health             window       throttle      resend         answered
  'success':     row('good',            'answer',    'accepted',   'never',       true),
  'failure':     row('bad',             'answer',    'accepted',   'from-budget', true),
  'timeout':     row('bad-unless-full', 'abandoned', 'uncounted',  'never',       false),
  'overloaded':  row('unchanged',       'refusal',   'rejected',   'from-budget', true),
  'over-quota':  row('unchanged',       'answer',    'over-quota', 'never',       true),
  'degraded':    row('unchanged',       'unchanged', 'uncounted',  'never',       true),
  'tripped':     row('tripped',         'unchanged', 'rejected',   'from-budget', true),
  'draining':    row('draining',        'unchanged', 'uncounted',  'free',        true),
  'unsent':      row('unreachable',     'unchanged', 'uncounted',  'free',        false),
  'cancelled':   row('unchanged',       'abandoned', 'uncounted',  'never',       false),
};

export const OUTCOMES = Object.keys(EFFECTS) as readonly Outcome[];

export function zeroPerOutcome(): Record<Outcome, number> {
  return Object.fromEntries(OUTCOMES.map((outcome) => [outcome, 0])) as Record<Outcome, number>;
}

/** A caller that gives up after this share of the timeout has, in effect, timed out. */
export const NEARLY_TIMED_OUT = 0.8;

/** What `outcomeOf` is shown: `status` and `headers` for an HTTP response, `code` and `headers` for gRPC, `value` or `error` for a `run`. */
export interface Answer {
  readonly status?: number;
  readonly code?: number;
  /** Names are in lower case. The values of a repeated header are joined with commas. */
  readonly headers?: Readonly<Record<string, string>>;
  readonly value?: unknown;
  readonly error?: unknown;
}

/** Says what an answer means. Return `undefined` for the usual meaning. */
export type OutcomeOf = (answer: Answer) => Outcome | undefined;
