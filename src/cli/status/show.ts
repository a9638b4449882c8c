/** Prints a reading, once or every second. */
import { setTimeout as sleep } from 'node:timers/promises';
import { type Paint, Terminal } from '../../terminal/terminal.js';
import { jsonText } from '../printing.js';
import { linesWithin, MAX_ROWS } from './text.js';

export interface ShowFlags {
  readonly watch?: true;
  readonly json?: true;
}

interface View<Reading> {
  readonly read: () => Promise<Reading>;
  readonly linesOf: (reading: Reading, mostRows: number, paint: Paint) => string[];
}

/** While the endpoint is lost, `problem` says why, and the reading is the last that it gave. */
type Draw<Reading> = (reading: Reading, problem: string | undefined) => void;

export const REFRESH_MS = 1000;

export async function show<Reading>(
  { read, linesOf }: View<Reading>,
  flags: ShowFlags,
  signal: AbortSignal,
): Promise<void> {
  const terminal = new Terminal(process.stdout);
  const textOf = (reading: Reading): string =>
    flags.json ? jsonText(reading, flags.watch ? 0 : 2) : linesOf(reading, MAX_ROWS, terminal.paint).join('\n');
  if (!flags.watch) return terminal.print(textOf(await read()));
  if (terminal.canRedraw && !flags.json) return watch(read, redrawing(terminal, linesOf), signal);
  return watch(
    read,
    appending((reading) => terminal.print(textOf(reading), ...(flags.json ? [] : ['']))),
    signal,
  );
}

/** A failure of the first reading ends it, since the address or the token is then likely to be wrong. */
async function watch<Reading>(read: () => Promise<Reading>, draw: Draw<Reading>, signal: AbortSignal): Promise<never> {
  let reading = await read();
  let problem: string | undefined;
  for (;;) {
    draw(reading, problem);
    await sleep(REFRESH_MS, undefined, { signal });
    try {
      reading = await read();
      problem = undefined;
    } catch (error) {
      signal.throwIfAborted();
      problem = (error as Error).message;
    }
  }
}

function redrawing<Reading>(terminal: Terminal, linesOf: View<Reading>['linesOf']): Draw<Reading> {
  return (reading, problem) => {
    const { paint, height } = terminal;
    const notice =
      problem === undefined ? [] : [paint('red', 'Connection lost. Trying again; what follows is old.'), problem, ''];
    const lines = linesWithin(height - notice.length, (mostRows) => linesOf(reading, mostRows, paint));
    terminal.showStatus([...notice, ...lines].slice(0, height));
  };
}

function appending<Reading>(print: (reading: Reading) => void): Draw<Reading> {
  let lastProblem: string | undefined;
  return (reading, problem) => {
    if (problem !== lastProblem)
      console.error(
        problem === undefined ? 'The connection is back.' : `warning: Connection lost. Trying again. ${problem}`,
      );
    lastProblem = problem;
    if (problem === undefined) print(reading);
  };
}
