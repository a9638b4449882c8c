/** The one policy for staying in touch with a registry: begin again when it ends, and back off while it fails. */
import { Backoff } from '../policy/breaker/backoff.js';
import type { Clock, Random, Timer } from '../policy/clock.js';
import { shown } from '../text/shown.js';
import { StatusError } from './registry-client.js';

export interface RegistryEvent {
  /** Its target, without credentials and settings. */
  readonly registry: string;
  readonly reachable: boolean;
  /** Why it is not, which may also be that it refused us. */
  readonly error?: Error;
}

export interface UnreadableEvent {
  readonly registry: string;
  readonly problem: string;
}

export interface RegistryEvents {
  /** A registry could not be followed, or can be again. Meanwhile, what it last said holds. */
  registry: RegistryEvent;
  /** An entry in a registry makes no sense, and is passed over. */
  unreadable: UnreadableEvent;
}

/** One spell of contact. It calls `onContact` whenever the registry has answered, and ends when `signal` aborts. */
export type Spell = (signal: AbortSignal, onContact: () => void) => unknown;

const BACKOFF = { openMs: 200, maxOpenMs: 4000, growth: 2 };
/** The least time from one start to the next, when nothing has failed. Contact that lasts less than this has not held. */
const MIN_SPELL_MS = 1000;
/** So that a fleet whose watches all ended together does not list again together. */
const SPREAD_MS = 250;

/** Returns the function that stops it. */
export function stayConnected(
  registry: string,
  spell: Spell,
  { clock, random }: { readonly clock: Clock; readonly random: Random },
  report: (event: RegistryEvent) => void,
): () => void {
  const backoff = new Backoff(BACKOFF);
  let isReachable = true;
  let isStopped = false;
  /** The last spell failed just after contact, as with the right to list but not to watch. So contact proves nothing. */
  let mustHold = false;
  let current: AbortController | undefined;
  let timer: Timer = clock.setBackgroundTimer(0, begin);

  function noteBack(): void {
    if (!isReachable) report({ registry, reachable: (isReachable = true) });
  }

  function begin(): void {
    const controller = (current = new AbortController());
    const startedAt = clock.now();
    let contactAt: number | undefined;
    const onContact = (): void => {
      if (controller.signal.aborted || contactAt !== undefined) return;
      contactAt = clock.now();
      backoff.noteServing(contactAt);
      if (mustHold) timer = clock.setBackgroundTimer(MIN_SPELL_MS, noteBack);
      else noteBack();
    };
    const end = (error?: Error): void => {
      controller.abort();
      if (isStopped) return;
      timer.cancel();
      const lastedMs = clock.now() - startedAt;
      const pauseMs = error instanceof StatusError ? error.retryAfterMs : 0;
      // A long watch that breaks is everyday weather. Only failing to begin the next is news.
      const hasFailed = pauseMs > 0 || (error !== undefined && clock.now() - (contactAt ?? Infinity) < MIN_SPELL_MS);
      mustHold = hasFailed && contactAt !== undefined;
      if (!hasFailed && contactAt !== undefined) noteBack();
      if (hasFailed && isReachable) report({ registry, reachable: (isReachable = false), error });
      const delayMs = hasFailed
        ? pauseMs + backoff.goOut(clock.now()) * (0.5 + random() / 2)
        : Math.max(0, MIN_SPELL_MS - lastedMs) + SPREAD_MS * random();
      timer = clock.setBackgroundTimer(delayMs, begin);
    };
    new Promise((done) => done(spell(controller.signal, onContact))).then(
      () => end(),
      (error: unknown) => end(asError(error)),
    );
  }

  return () => {
    isStopped = true;
    timer.cancel();
    current?.abort();
  };
}

export function asError(thrown: unknown): Error {
  if (thrown instanceof Error) return thrown;
  // An error from another realm is no instance of ours.
  const words = (thrown as Partial<Error> | null | undefined)?.message ?? thrown;
  return new Error(typeof words === 'string' ? words : `It failed with ${shown(words)}`, { cause: thrown });
}

const MAX_REPORTS = 10;

/** Gives the function that takes each reading's problems, and reports those that the reading before did not have. */
export function reportingNew(registry: string, report: (event: UnreadableEvent) => void): (problems: string[]) => void {
  let known = new Set<string>();
  return (problems) => {
    const fresh = new Set(problems.filter((problem) => !known.has(problem)));
    known = new Set(problems);
    for (const problem of [...fresh].slice(0, MAX_REPORTS)) report({ registry, problem });
  };
}
