/** A replay's report: its answers, each with a plot. */
import { roughly } from '../../text/numbers.js';
import { goodputChart } from '../report/goodput-chart.js';
import { type Content, type Markup, markup } from '../report/markup.js';
import { figure, pageOf } from '../report/page.js';
import { type Answer, answersOf, SIDE_TITLES, whatWasRead } from './answers.js';
import { type Replay, SIDES, type Trial } from './replay.js';

export function replayPage(replay: Replay, name: string): string {
  const answers = answersOf(replay);
  return pageOf(
    name,
    markup`<header>
<p class="soft">weirgate sim --replay</p>
<h1>${name}</h1>
${whatWasRead(replay, 'page').map((sentence) => markup`<p>${sentence}</p>`)}
</header>
<main>
${section(answers.asLogged, chart(replay.asLogged))}
${section(answers.ladder, ladderTable(replay))}
${section(answers.loss, replay.loss !== undefined && chart(replay.loss))}
${replay.assumed.length > 0 && section({ question: 'What was assumed', sentences: replay.assumed }, false)}
</main>`,
  );
}

function section({ question, sentences }: Answer, plot: Content): Markup {
  return markup`<section><h2>${question}</h2>${sentences.map((sentence) => markup`<p>${sentence}</p>`)}${plot}</section>`;
}

const chart = ({ comparison }: Trial): Markup =>
  markup`<div class="scroll">${figure(goodputChart(comparison, comparison.runs))}</div>`;

function ladderTable({ ladder }: Replay): Markup {
  const top = Math.max(1e-9, ...ladder.flatMap(({ served }) => Object.values(served)));
  const cell = (rate: number): Markup =>
    markup`<td>${roughly(rate)}<svg class="bar" aria-hidden="true"><rect width="${(100 * rate) / top}%" height="100%"/></svg></td>`;
  const rows = ladder.map(
    ({ times, offered, served }) =>
      markup`<tr><th scope="row">${roughly(times)} times</th><td>${roughly(offered)}</td>${SIDES.map((side) => cell(served[side]))}</tr>\n`,
  );
  return markup`<div class="scroll" tabindex="0" role="region" aria-label="Requests a second at each multiple"><table>
<thead><tr><th scope="col">Traffic</th><th scope="col">Offered a second</th>${SIDES.map((side) => markup`<th scope="col">Served ${SIDE_TITLES[side].toLowerCase()}</th>`)}</tr></thead>
<tbody>${rows}</tbody>
</table></div>`;
}
