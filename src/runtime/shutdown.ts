/** Signals and exit. A process has one of each, however many guards and copies of this package it holds. */
import { setTimeout as sleep } from 'node:timers/promises';
import { isatty } from 'node:tty';
import { warn } from './hooks.js';

export interface Drainable {
  /** Drains once, however often it is called. */
  drain(skipNotice: boolean): Promise<unknown>;
  /** Runs after every guard has drained. */
  cleanUp(): Promise<unknown>;
}

interface Shutdown {
  /** Each guard, and the signals that it asked for. */
  readonly members: Map<Drainable, readonly NodeJS.Signals[]>;
  readonly listener: (signal: NodeJS.Signals) => void;
  startedAt: number | undefined;
}

/** With the drain's 25 s, this fits in the 30 s that Kubernetes grants by default. */
const CLEAN_UP_MS = 4000;
/** npm passes a terminal's Ctrl-C on to its child, which then gets it twice. */
const ECHO_MS = 500;
const INTERRUPTED = 130;
const STDIN = 0;
const STDERR = 2;

const SHARED = Symbol.for('weirgate.shutdown.v1');

function sharedShutdown(): Shutdown {
  const holder = globalThis as { [SHARED]?: Shutdown };
  // Sealed, because Jest deletes the properties of a test's globals, and a server may close after that.
  return (holder[SHARED] ??= Object.seal({ members: new Map(), listener: onSignal, startedAt: undefined }));
}

/** Returns the function that leaves again. */
export function joinShutdown(member: Drainable, signals: readonly NodeJS.Signals[]): () => void {
  const shutdown = sharedShutdown();
  const { members, listener } = shutdown;
  const isWanted = (signal: NodeJS.Signals): boolean => [...members.values()].some((each) => each.includes(signal));
  for (const signal of new Set(signals)) if (!isWanted(signal)) process.on(signal, listener);
  members.set(member, signals);
  // The signal came while the application was still starting.
  if (shutdown.startedAt !== undefined) void member.drain(false);
  return () => {
    // Without our listener, a second signal would kill the process in the middle of its clean-up.
    if (shutdown.startedAt !== undefined) return;
    members.delete(member);
    for (const signal of signals) if (!isWanted(signal)) process.off(signal, listener);
  };
}

function onSignal(signal: NodeJS.Signals): void {
  const shutdown = sharedShutdown();
  const byHand = signal === 'SIGINT' && (isatty(STDIN) || isatty(STDERR));
  if (shutdown.startedAt === undefined) {
    shutdown.startedAt = performance.now();
    void drainAndExit(shutdown.members, byHand);
  } else if (byHand && performance.now() - shutdown.startedAt > ECHO_MS) {
    process.exit(INTERRUPTED);
  }
}

async function drainAndExit(members: Shutdown['members'], skipNotice: boolean): Promise<void> {
  for (const member of members.keys()) void member.drain(skipNotice);
  // Going through the map itself also meets the guards that join meanwhile.
  for (const member of members.keys()) await member.drain(skipNotice);
  const cleanUps = Promise.allSettled([...members.keys()].map((member) => member.cleanUp()));
  const results = await Promise.race([cleanUps, sleep(CLEAN_UP_MS)]);
  const faults = results?.flatMap((result) => (result.status === 'rejected' ? [result.reason as unknown] : []));
  for (const fault of faults ?? [`It took more than ${CLEAN_UP_MS} ms`]) {
    warn('cleanUp failed.', fault);
    process.exitCode = 1;
  }
  // One more turn, so that warnings and listeners are heard.
  setImmediate(() => process.exit());
}
