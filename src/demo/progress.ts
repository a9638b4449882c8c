/** How both fleets are doing while the story runs: a live status on a terminal, and plain lines anywhere else. */
import type { Fleet } from './fleet.js';
import type { Ledger } from './ledger.js';
import { bar, figure, seconds, TITLES } from './report.js';
import { type PerSetUp, SET_UPS, type SetUp } from './service.js';
import { CALLS_PER_SECOND, NODES } from './story.js';
import type { Terminal } from '../terminal/terminal.js';

export interface Progress {
  readonly narrate: (text: string, setUp?: SetUp) => void;
  stop(): void;
}

const REDRAW_MS = 200;
const PLAIN_LINE_MS = 2000;

export function showProgress(
  terminal: Terminal,
  fleets: PerSetUp<Fleet>,
  ledgers: PerSetUp<Ledger>,
  now: () => number,
): Progress {
  const { paint } = terminal;
  const servedPerSecond = (setUp: SetUp): number => ledgers[setUp].endedBetween(now() - 1000, Infinity).served;
  const counts = (setUp: SetUp): string =>
    `${figure(servedPerSecond(setUp), 3)}/s served, ${figure(ledgers[setUp].endedBetween(0, Infinity).failed, 4)} failed`;

  function statusOf(setUp: SetUp): string {
    const { liveNodes, capacityPerSecond } = fleets[setUp];
    const drawn = bar(servedPerSecond(setUp) / CALLS_PER_SECOND, capacityPerSecond / CALLS_PER_SECOND, paint);
    return `${TITLES[setUp].padEnd(16)}  ${drawn} ${counts(setUp)}, ${liveNodes} of ${NODES} live`;
  }

  const redraw = (): void => terminal.showStatus(['', paint('bold', seconds(now())), ...SET_UPS.map(statusOf)]);
  const printLine = (): void =>
    terminal.print(`${seconds(now())}    without: ${counts('plain')}   with: ${counts('weirgate')}`);
  const timer = terminal.canRedraw ? setInterval(redraw, REDRAW_MS) : setInterval(printLine, PLAIN_LINE_MS);

  return {
    narrate: (text, setUp) => terminal.print(`${seconds(now())}  ${setUp ? `  ${TITLES[setUp]}, ${text}` : text}`),
    stop() {
      clearInterval(timer);
      terminal.showStatus([]);
    },
  };
}
