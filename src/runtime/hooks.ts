/** Runs users' listeners and hooks so that a fault in one breaks no call. */
import type { Rule } from '../config/options.js';
import { type Answer, type Outcome, type OutcomeOf, OUTCOMES } from '../policy/outcomes.js';
import { shown } from '../text/shown.js';

const alreadyReported = new WeakSet<object>();

export function warn(what: string, error: unknown): void {
  const detail = error instanceof Error ? (error.stack ?? error.message) : shown(error);
  process.emitWarning(what, { type: 'WeirgateWarning', detail });
}

/** Once for each hook, because one that fails on every call would flood the log. */
export function reportHookFault(hook: object, name: string, error: unknown): void {
  if (alreadyReported.has(hook)) return;
  alreadyReported.add(hook);
  warn(`${name} failed and was passed over. Further faults in it are not reported.`, error);
}

/** Asks a hook that must answer at once, and as `allowed` says. Any other answer is reported, and taken as none. */
export function askHook<Question, Choice>(
  hook: (question: Question) => unknown,
  name: string,
  question: Question,
  allowed: readonly Choice[] | Pick<Rule<Choice>, 'accepts' | 'allowed'>,
): Choice | undefined {
  try {
    const choice = hook(question) ?? undefined;
    const isRule = 'accepts' in allowed;
    if (choice === undefined || (isRule ? allowed.accepts(choice) : allowed.includes(choice as Choice)))
      return choice as Choice | undefined;
    if (choice instanceof Promise) choice.catch(() => {});
    // What a hook with a rule returns may hold a secret.
    const fault = isRule
      ? `${allowed.allowed}, but returned ${choice instanceof Promise ? 'a promise' : `a value of the type ${typeof choice}`}`
      : `one of ${allowed.join(', ')}, but returned ${shown(choice)}`;
    throw new TypeError(`It must return undefined or ${fault}`);
  } catch (error) {
    reportHookFault(hook, name, error);
    return undefined;
  }
}

export function askOutcomeOf(outcomeOf: OutcomeOf, answer: Answer): Outcome | undefined {
  return askHook(outcomeOf, 'outcomeOf', answer, OUTCOMES);
}
