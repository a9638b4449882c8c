/** A replay in plain words, for the terminal and the page alike. */
import { counted, longSpan, percentage, roughly, timeSpan } from '../../text/numbers.js';
import type { RunResult } from '../simulation.js';
import { MAX_NAMES } from './log/request-log.js';
import type { Replay, Sides } from './replay.js';

export interface Answer {
  readonly question: string;
  readonly sentences: readonly string[];
}

/** Chance alone can make a smaller difference. */
const WORSE = 0.9;

export const SIDE_TITLES: Sides<string> = { without: 'Without weirgate', with: 'With weirgate' };

/** A page is passed on to others, so it quotes nothing from a line that may hold anything. */
export function whatWasRead(replay: Replay, medium: 'terminal' | 'page'): string[] {
  const { requests, routes, formats, served, unreadable, fleet, spanMs } = replay;
  const onRoutes = `${routes < MAX_NAMES ? '' : 'at least '}${counted(routes, 'route')}`;
  return [
    `Read ${counted(requests, 'request')} on ${onRoutes} over ${longSpan(spanMs)} (${formats.join(', ')}). The log shows ${percentage(served, requests)} of them served.`,
    ...(unreadable === undefined
      ? []
      : [
          `${counted(unreadable.count, 'line')} could not be read. The first is line ${unreadable.line}${medium === 'page' ? '.' : `: ${unreadable.text}`}`,
        ]),
    `The fleet is ${counted(fleet.nodes, 'node')} of ${counted(fleet.workers, 'worker')}, and a request's work takes ${timeSpan(fleet.serviceMs)} on average. So it can serve ${roughly(fleet.capacity)} a second.`,
  ];
}

function fared(side: keyof Sides<unknown>, { calls, good, refused, timedOut, failed, p99Ms }: RunResult): string {
  const losses = Object.entries({ refused, 'timed out': timedOut, failed }).filter(([, count]) => count > 0);
  const lost = losses.map(([what, count]) => `${count.toLocaleString('en-US')} ${what}`).join(', ');
  const latency = p99Ms === null ? '' : `, 99 in 100 of them within ${timeSpan(p99Ms)}`;
  return `${SIDE_TITLES[side]}, ${percentage(good, calls)} are served${latency}${lost && ` (${lost})`}.`;
}

export function answersOf(replay: Replay): Record<'asLogged' | 'ladder' | 'loss', Answer> {
  const { asLogged, ladder, fallsOverAt, loss, fleet } = replay;
  const { refused, calls } = asLogged.with;
  const busiest = `the busiest ${longSpan(replay.busiestMs)}`;
  const top = ladder.at(-1)!;
  const fall = (side: keyof Sides<unknown>): string =>
    fallsOverAt[side] === null
      ? `${SIDE_TITLES[side]}, it does not, up to the ${roughly(top.times)} times that were tried: it still serves ${roughly(top.served[side])} a second.`
      : `${SIDE_TITLES[side]}, at ${roughly(fallsOverAt[side])} times.`;
  return {
    asLogged: {
      question: 'Would weirgate have refused anything?',
      sentences: [
        refused === 0 ? 'No.' : `Yes: ${counted(refused, 'request')}, or ${percentage(refused, calls)}.`,
        fared('without', asLogged.without),
        fared('with', asLogged.with),
      ],
    },
    ladder: {
      question: 'At how many times this traffic does the fleet fall over?',
      sentences: [
        fall('without'),
        fall('with'),
        ...ladder
          .filter(({ served }) => served.with < WORSE * served.without)
          .map(
            ({ times, served }) =>
              `At ${roughly(times)} times it serves fewer with weirgate: ${roughly(served.with)} a second, against ${roughly(served.without)}.`,
          ),
        `This is for ${busiest}. A fleet has fallen over when it serves under half of what it could.`,
        ...(ladder.some(({ served, ideal }) => served.with > 1.1 * ideal)
          ? ['When it is full, cheap requests get through more often, so it can serve more than its usual mix allows.']
          : []),
      ],
    },
    loss: {
      question: 'What if one node in three is lost?',
      sentences:
        loss === undefined
          ? ['There is only one node, so its loss is an outage either way.']
          : [
              `With ${loss.nodes} of ${fleet.nodes} nodes gone in ${busiest}:`,
              fared('without', loss.without),
              fared('with', loss.with),
              'In both, the balancer has stopped sending to the lost nodes.',
            ],
    },
  };
}
