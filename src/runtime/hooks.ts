/** Runs users' listeners and hooks so that a fault in one breaks no call. */
import { type Answer, EFFECTS, type Outcome, type OutcomeOf, OUTCOMES } from '../core/outcomes.js';
import { shown } from '../core/options.js';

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

export function askOutcomeOf(outcomeOf: OutcomeOf, answer: Answer): Outcome | undefined {
  try {
    const outcome: unknown = outcomeOf(answer);
    if (outcome == null) return undefined;
    if (typeof outcome === 'string' && Object.hasOwn(EFFECTS, outcome)) return outcome as Outcome;
    if (outcome instanceof Promise) outcome.catch(() => {});
    throw new TypeError(`It must return undefined or one of ${OUTCOMES.join(', ')}, but returned ${shown(outcome)}`);
  } catch (error) {
    reportHookFault(outcomeOf, 'outcomeOf', error);
    return undefined;
  }
}
