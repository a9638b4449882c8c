/**
 * A process that kills a process group once the proxy is gone, however it went. It reads the group's id from a pipe, and
 * then waits for the pipe to close, which the system does even after SIGKILL.
 */
import { type ChildProcessByStdio, spawn } from 'node:child_process';
import { once } from 'node:events';
import type { Writable } from 'node:stream';

/** A supervisor may send these to every process of the service, and follow up with SIGKILL for the proxy alone. */
const IGNORED = ['HUP', 'INT', 'QUIT', 'TERM', 'USR1', 'USR2'];

const IN_SHELL = `trap '' ${IGNORED.join(' ')}; read -r group || exit; read -r rest; kill -KILL "-$group"`;
const IN_NODE = `
  for (const name of ${JSON.stringify(IGNORED)}) process.on('SIG' + name, () => {});
  let group = '';
  process.stdin.on('data', (digits) => (group += digits)).on('close', () => group && process.kill(-group, 'SIGKILL'));`;

export class Watchdog {
  readonly #child: ChildProcessByStdio<Writable, null, null>;

  /** A shell needs a fraction of Node's memory, but some images have none. */
  static start(): Promise<Watchdog> {
    return Watchdog.#run('sh', ['-c', IN_SHELL]).catch(() => Watchdog.#run(process.execPath, ['-e', IN_NODE]));
  }

  static async #run(program: string, args: readonly string[]): Promise<Watchdog> {
    // Other variables could change what it does, as NODE_OPTIONS and bash's TMOUT would.
    const { PATH, LD_LIBRARY_PATH } = process.env;
    const child = spawn(program, args, {
      env: { PATH, LD_LIBRARY_PATH },
      stdio: ['pipe', 'ignore', 'ignore'],
      // Out of the proxy's own group, which may be killed as a whole.
      detached: true,
    });
    await once(child, 'spawn');
    return new Watchdog(child);
  }

  private constructor(child: ChildProcessByStdio<Writable, null, null>) {
    this.#child = child;
    child.stdin.on('error', () => {});
    child.unref();
  }

  watch(group: number): void {
    this.#child.stdin.write(`${group}\n`);
  }

  /** It ends without killing anything. */
  dismiss(): void {
    this.#child.kill('SIGKILL');
  }
}
