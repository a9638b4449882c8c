/** What `weirgate sim --replay` prints, in 80 columns. */
import { type Answer, answersOf, SIDE_TITLES, whatWasRead } from '../../../sim/replay/answers.js';
import { type Replay, SIDES, type Trial } from '../../../sim/replay/replay.js';
import { longSpan, roughly } from '../../../text/numbers.js';
import { tableLines } from '../../printing.js';
import { linesOf, WIDTH, wrapped } from '../text.js';

const LEVELS = ' ▁▂▃▄▅▆▇█';
const PLOT_COLUMNS = 58;
const BAR_COLUMNS = 18;

export function replayText(replay: Replay): string {
  const answers = answersOf(replay);
  const assumed = replay.assumed.flatMap((sentence) =>
    wrapped(sentence, WIDTH - 4).map((line, i) => `  ${i === 0 ? '-' : ' '} ${line}`),
  );
  return linesOf([
    ...whatWasRead(replay, 'terminal').flatMap((sentence) => wrapped(sentence, WIDTH)),
    ...(assumed.length === 0 ? [] : ['', 'What was assumed', ...assumed]),
    ...section(answers.asLogged, plotOf(replay.asLogged)),
    ...section(answers.ladder, ladderOf(replay)),
    ...section(answers.loss, replay.loss === undefined ? [] : plotOf(replay.loss)),
  ]);
}

function section({ question, sentences }: Answer, plot: readonly string[]): string[] {
  const body = [
    ...sentences.flatMap((sentence) => wrapped(sentence, WIDTH - 2)),
    ...(plot.length > 0 ? ['', ...plot] : []),
  ];
  return ['', question, ...body.map((line) => `  ${line}`)];
}

function plotOf(trial: Trial): string[] {
  const { offered } = trial.without.series;
  const columns = Math.min(PLOT_COLUMNS, offered.length);
  const meansOf = (values: readonly number[]): number[] =>
    Array.from({ length: columns }, (_, column) => {
      const part = values.slice(...[column, column + 1].map((edge) => Math.floor((edge * values.length) / columns)));
      return part.reduce((sum, value) => sum + value, 0) / part.length;
    });
  const top = Math.max(...meansOf(offered));
  const drawn = (values: readonly number[]): string =>
    meansOf(values)
      .map((rate) => LEVELS[Math.ceil(((LEVELS.length - 1) * rate) / top - 1e-9)] ?? '█')
      .join('');
  return tableLines([
    ['Offered', drawn(offered)],
    ...SIDES.map((side) => [SIDE_TITLES[side], drawn(trial[side].series.goodput)]),
    ['', `Served over ${longSpan(trial.comparison.scenario.durationMs)}. A full block is ${roughly(top)} a second.`],
  ]);
}

function ladderOf({ ladder }: Replay): string[] {
  const top = Math.max(1e-9, ...ladder.flatMap(({ served }) => Object.values(served)));
  const bar = (rate: number): string => `${'█'.repeat(Math.round((BAR_COLUMNS * rate) / top))} ${roughly(rate)}`.trim();
  return tableLines([
    ['Times', 'Offered/s', ...SIDES.map((side) => `Served ${SIDE_TITLES[side].toLowerCase()}`)],
    ...ladder.map(({ times, offered, served }) => [
      roughly(times),
      roughly(offered),
      ...SIDES.map((side) => bar(served[side])),
    ]),
  ]);
}
