/** The demo's opening and closing screens, as lines of at most 80 columns. */
import type { Ledger, Tally } from './ledger.js';
import { NODE_CALLS_PER_SECOND, type PerSetUp, SERVICE_MS, SET_UPS, WORKERS } from './service.js';
import { CALLS_PER_SECOND, GRACE_MS, NODES, TIMEOUT_MS, type Timeline } from './story.js';
import type { Paint } from '../terminal/terminal.js';

export const TITLES: PerSetUp<string> = { plain: 'Without weirgate', weirgate: 'With weirgate' };

const ROW_MS = 2000;
const BAR_WIDTH = 17;
const LABEL_WIDTH = 22;
const SIDE_WIDTH = 29;

export function introduction(paint: Paint): string[] {
  return [
    paint('bold', 'weirgate demo: an outage and a rolling deploy, in about 45 seconds'),
    '',
    `Two fleets of ${NODES} node processes each go through the same story at the same time.`,
    `Each fleet gets ${CALLS_PER_SECOND} POSTs a second, with a timeout of ${TIMEOUT_MS} ms. A node can serve`,
    `${NODE_CALLS_PER_SECOND} a second (${WORKERS} workers, ${SERVICE_MS} ms a call), and queues the rest without limit.`,
    `In the deploy, a node that has not exited ${GRACE_MS / 1000} s after SIGTERM is killed.`,
    '',
    `${paint('bold', TITLES.plain)}  Keep-alive round robin that skips refused connections.`,
    '                  Nodes call server.close() on SIGTERM.',
    `${paint('bold', TITLES.weirgate)}     createCluster({ nodes, timeoutMs }), with nothing tuned.`,
    "                  Nodes call createGuard(server, { drainOn: ['SIGTERM'] }).",
    '',
  ];
}

export function results(timeline: Timeline, ledgers: PerSetUp<Ledger>, paint: Paint): string[] {
  return ['', ...goodputChart(timeline, ledgers, paint), '', ...failureTable(timeline, ledgers, paint)];
}

/** Served calls, then the calls that there was capacity for and that were lost. Both are shares of the load. */
export function bar(servedShare: number, servableShare: number, paint: Paint): string {
  const cells = (share: number): number => Math.round(BAR_WIDTH * Math.min(1, share));
  const served = cells(servedShare);
  const lost = Math.max(0, cells(servableShare) - served);
  return (
    paint('green', '█'.repeat(served)) +
    paint('red', '░'.repeat(lost)) +
    paint('dim', '·'.repeat(BAR_WIDTH - served - lost))
  );
}

export const seconds = (ms: number): string => `${Math.floor(ms / 1000)} s`.padStart(4);

export const figure = (value: number, width: number): string => String(Math.round(value)).padStart(width);

const sideTitles = (): string => ' '.repeat(LABEL_WIDTH) + TITLES.plain.padEnd(SIDE_WIDTH) + TITLES.weirgate;

function goodputChart({ events, endedAt }: Timeline, ledgers: PerSetUp<Ledger>, paint: Paint): string[] {
  // The last row takes the remainder, because a sliver of time would give a rate that is mostly noise.
  const rowCount = Math.round(endedAt / ROW_MS);
  const rows = Array.from({ length: rowCount }, (_, index) => {
    const from = index * ROW_MS;
    const to = index === rowCount - 1 ? endedAt : from + ROW_MS;
    const perSecond = (count: number): string => figure((count * 1000) / (to - from), 3);
    // A timer can fire a little early, which would put its event in the row before.
    const event = events.findLast(({ at }) => at + 50 >= from && at + 50 < to);
    const sides = SET_UPS.map((setUp) => {
      const { calls, servable } = ledgers[setUp].startedBetween(from, to);
      const { served } = ledgers[setUp].endedBetween(from, to);
      const drawn = bar(served / (calls || 1), servable / (calls || 1), paint);
      return `${drawn} ${perSecond(served)} / ${perSecond(servable)}`;
    });
    return `${seconds(from)}  ${event?.name ?? ''}`.padEnd(LABEL_WIDTH) + sides.join('  ');
  });
  return [
    `${paint('bold', 'Goodput:')} calls a second served in time / what the live nodes could have served`,
    '',
    paint('bold', sideTitles()),
    ...rows,
    ' '.repeat(LABEL_WIDTH) +
      `${paint('green', '█')} served   ${paint('red', '░')} lost despite capacity   ${paint('dim', '·')} no capacity`,
    ' '.repeat(LABEL_WIDTH) + 'Goodput can pass the second figure while a queue empties.',
  ];
}

function failureTable({ parts }: Timeline, ledgers: PerSetUp<Ledger>, paint: Paint): string[] {
  const side = ({ calls, failed, servable }: Tally): string =>
    figure(calls, 5) + paint('bold', figure(failed, 8)) + figure(calls - servable, 13);
  const row = (name: string, from: number, to: number): string =>
    name.padEnd(LABEL_WIDTH) + SET_UPS.map((setUp) => side(ledgers[setUp].startedBetween(from, to))).join('   ');
  return [
    paint('bold', 'Failed calls'.padEnd(LABEL_WIDTH) + sideTitles().trimStart()),
    ' '.repeat(LABEL_WIDTH) + 'calls  failed  no capacity'.padEnd(SIDE_WIDTH).repeat(2),
    ...parts.map(({ name, at }, index) => row(name, at, parts[index + 1]?.at ?? Infinity)),
    row('Whole run', 0, Infinity),
    '',
    '"No capacity" is the load beyond what the live nodes could serve. About that',
    'many calls fail whatever the caller does, though a few can wait for a node.',
    `The outage counts from ${TIMEOUT_MS / 1000} s before the kill, to include the calls it cut short.`,
  ];
}
