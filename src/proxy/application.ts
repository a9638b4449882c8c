/** The application that a proxy wraps. It has a process group of its own, so that only the proxy decides when it stops. */
import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { constants } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { Watchdog } from './watchdog.js';

export class StartError extends Error {}

const HAS_GROUPS = process.platform !== 'win32';
const POLL_MS = 20;
const REASONS: Record<string, string> = { ENOENT: 'there is no such program', EACCES: 'it may not be executed' };
/** Servers reopen their logs on these. Left alone, Node would open its debugger on the first and die of the second. */
const PASSED_ON: readonly NodeJS.Signals[] = HAS_GROUPS ? ['SIGUSR1', 'SIGUSR2'] : [];

/** As a shell gives it. */
const codeOfSignal = (signal: NodeJS.Signals): number => 128 + constants.signals[signal];

export class Application {
  /** Resolves when the command's own process has ended. Others in its group may still run. */
  readonly exited: Promise<void>;
  readonly #child: ChildProcess;
  readonly #watchdog: Watchdog | undefined;
  /** That of the command's own process. */
  #code: number | undefined;
  #endedAsAsked = false;
  #isAskedToStop = false;
  #wasKilled = false;
  /** Once the group is empty, its id may become another's. */
  #isGone = false;

  static async start([program, ...args]: readonly string[]): Promise<Application> {
    let watchdog: Watchdog | undefined;
    try {
      // On Windows, the system itself ends a child with its parent.
      if (HAS_GROUPS) watchdog = await Watchdog.start();
      const child = spawn(program!, args, { stdio: 'inherit', detached: HAS_GROUPS });
      if (child.pid !== undefined) watchdog?.watch(child.pid);
      await once(child, 'spawn');
      return new Application(child, watchdog);
    } catch (error) {
      watchdog?.dismiss();
      const { code = '', message } = error as NodeJS.ErrnoException;
      throw new StartError(`"${program}" cannot be started: ${REASONS[code] ?? message}`);
    }
  }

  private constructor(child: ChildProcess, watchdog: Watchdog | undefined) {
    this.#child = child;
    this.#watchdog = watchdog;
    this.exited = new Promise((done) =>
      child.once('exit', (exitCode, signal) => {
        this.#code = exitCode ?? codeOfSignal(signal!);
        this.#endedAsAsked = this.#isAskedToStop && this.#code === codeOfSignal('SIGTERM');
        done();
      }),
    );
    process.on('exit', () => this.#signal('SIGKILL'));
    // Not to the group, where they would end the workers and scripts that do not expect them.
    for (const signal of PASSED_ON) process.on(signal, () => child.kill(signal));
  }

  /** An end by our own SIGTERM counts as 0, unless it was only a shell's, whose program then had to be killed. */
  get exitCode(): number | undefined {
    if (!this.#endedAsAsked) return this.#code;
    return this.#wasKilled ? codeOfSignal('SIGKILL') : 0;
  }

  get pid(): number {
    return this.#child.pid!;
  }

  /** Waits for the whole group, since a shell that started the real program ends at once. Returns whether it had to kill. */
  async stop(withinMs: number): Promise<boolean> {
    const deadline = performance.now() + withinMs;
    this.#isAskedToStop = true;
    this.#signal('SIGTERM');
    while (this.#code === undefined || this.#signal(0)) {
      if (performance.now() >= deadline) {
        this.#wasKilled = true;
        this.#signal('SIGKILL');
        await this.exited;
        return true;
      }
      await sleep(POLL_MS);
    }
    return false;
  }

  /** Returns whether any process was there to get it. */
  #signal(signal: NodeJS.Signals | 0): boolean {
    if (this.#isGone) return false;
    try {
      return HAS_GROUPS ? process.kill(-this.pid, signal) : this.#child.kill(signal);
    } catch {
      this.#isGone = true;
      this.#watchdog?.dismiss();
      return false;
    }
  }
}
