/** `weirgate status`: prints what an admin endpoint says, once or every second. */
import { setTimeout as sleep } from 'node:timers/promises';
import type { Status } from '../../admin/status.js';
import { readDuration } from '../duration-flag.js';
import { watchForInterruption } from '../../terminal/interruption.js';
import { jsonText } from '../printing.js';
import { Terminal } from '../../terminal/terminal.js';
import { UsageError } from '../../terminal/usage-error.js';
import { fetchStatus } from './fetch-status.js';
import { readTarget } from './target.js';
import { linesWithin, MAX_ROWS, statusLines } from './text.js';

export interface StatusFlags {
  readonly watch?: true;
  readonly json?: true;
  readonly timeout?: string;
}

/** While the endpoint is lost, `problem` says why, and the status is the last that it gave. */
type Show = (status: Status, problem: string | undefined) => void;

const REFRESH_MS = 1000;
const MAX_LIMIT_MS = 3_600_000;

export async function runStatus(address: string | undefined, flags: StatusFlags): Promise<void> {
  const target = readTarget(address);
  const limitMs = readDuration('--timeout', flags.timeout ?? '5s');
  if (!(limitMs >= 1 && limitMs <= MAX_LIMIT_MS)) throw new UsageError('--timeout must be from 1ms to 1h');
  const signal = watchForInterruption();
  const terminal = new Terminal(process.stdout);
  const read = (): Promise<Status> => fetchStatus(target, limitMs, signal);
  const textOf = (status: Status): string =>
    flags.json ? jsonText(status, flags.watch ? 0 : 2) : statusLines(status, MAX_ROWS, terminal.paint).join('\n');
  try {
    if (!flags.watch) terminal.print(textOf(await read()));
    else if (flags.json)
      await watch(
        read,
        appending((status) => terminal.print(textOf(status))),
        signal,
      );
    else if (terminal.canRedraw) await watch(read, redrawing(terminal), signal);
    else
      await watch(
        read,
        appending((status) => terminal.print(textOf(status), '')),
        signal,
      );
  } catch (error) {
    if (!signal.aborted) throw error;
  }
}

/** A failure of the first reading ends it, since the address or the token is then likely to be wrong. */
async function watch(read: () => Promise<Status>, show: Show, signal: AbortSignal): Promise<never> {
  let status = await read();
  let problem: string | undefined;
  for (;;) {
    show(status, problem);
    await sleep(REFRESH_MS, undefined, { signal });
    try {
      status = await read();
      problem = undefined;
    } catch (error) {
      signal.throwIfAborted();
      problem = (error as Error).message;
    }
  }
}

function redrawing(terminal: Terminal): Show {
  return (status, problem) => {
    const { paint, height } = terminal;
    const notice =
      problem === undefined ? [] : [paint('red', 'Connection lost. Trying again; what follows is old.'), problem, ''];
    terminal.showStatus([...notice, ...linesWithin(height - notice.length, status, paint)].slice(0, height));
  };
}

function appending(print: (status: Status) => void): Show {
  let lastProblem: string | undefined;
  return (status, problem) => {
    if (problem !== lastProblem)
      console.error(
        problem === undefined ? 'The connection is back.' : `warning: Connection lost. Trying again. ${problem}`,
      );
    lastProblem = problem;
    if (problem === undefined) print(status);
  };
}
