/** The report: one page that loads nothing and runs nothing. */
import { POLICY_TITLES } from '../policies.js';
import type { Comparison, Run } from './comparison.js';
import { goodputChart } from './goodput-chart.js';
import { latencyChart } from './latency-chart.js';
import { type Markup, markup } from './markup.js';
import { nodesChart } from './nodes-chart.js';
import type { Chart, Key } from './plot.js';
import { CHART_STYLES, PAGE_STYLES } from './styles.js';
import { COLUMNS, factsOf, notesOf, shareText } from './table.js';

export function pageOf(name: string, body: Markup): string {
  return markup`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>${name} - weirgate sim</title>
<style>${CHART_STYLES}${PAGE_STYLES}</style>
</head>
<body>
${body}
</body>
</html>
`.text;
}

export function reportPage(comparison: Comparison): string {
  const { scenario, runs } = comparison;
  return pageOf(
    scenario.name,
    markup`<header>
<p class="soft">weirgate sim</p>
<h1>${scenario.name}</h1>
<p class="description">${scenario.description.replace(/[ \t\n]+/g, ' ')}</p>
<p class="soft">${factsOf(comparison).join(' ')}</p>
</header>
<main>
<div class="scroll" tabindex="0" role="region" aria-label="Figures for the judged span"><table>
<thead><tr><th scope="col">Policy</th>${COLUMNS.map(({ heading }) => markup`<th scope="col">${heading.join(' ').trim()}</th>`)}</tr></thead>
<tbody>
${runs.map(row)}</tbody>
</table></div>
<p class="soft small">${notesOf(comparison).join(' ')}</p>
${runs.map((run) => section(comparison, run))}</main>
<footer class="soft small">
Every policy is offered the same calls, and is drawn on the same axes. A call counts at the time when it was made, so
goodput can pass capacity while a queue builds. A gap in the latency is a time when no call was served. A node's state
is what most callers thought of it, and a limited node is in service with a cap on its attempts at once.
</footer>`,
  );
}

function row({ policy, result }: Run): Markup {
  const bar = markup`<svg class="bar" aria-hidden="true"><rect width="${100 * Math.min(1, result.shareOfIdeal ?? 0)}%" height="100%"/></svg>`;
  const cells = COLUMNS.map(({ cell }) => markup`<td>${cell(result)}${cell === shareText && bar}</td>`);
  return markup`<tr><th scope="row"><a href="#${policy}">${POLICY_TITLES[policy]}</a></th>${cells}</tr>\n`;
}

function section(comparison: Comparison, run: Run): Markup {
  const { policy, result } = run;
  const charts = [goodputChart(comparison, [run]), latencyChart(comparison, run), nodesChart(comparison, run)];
  const share = result.shareOfIdeal !== null && markup` <span class="soft">${shareText(result)} of the ideal</span>`;
  return markup`<section id="${policy}">
<h2>${POLICY_TITLES[policy]}${share}</h2>
<div class="charts">
${charts.map(figure)}</div>
</section>
`;
}

export function figure({ title, svg, legend }: Chart): Markup {
  return markup`<figure>
<figcaption>${title}</figcaption>
<div class="frame">${svg}</div>
<ul class="legend">${legend.map(legendEntry)}</ul>
</figure>
`;
}

function legendEntry([kind, meaning]: Key): Markup {
  const sample = kind.startsWith('state ')
    ? markup`<svg width="11" height="11" aria-hidden="true"><rect class="${kind}" width="11" height="11"/></svg>`
    : markup`<svg width="16" height="11" aria-hidden="true"><path class="line ${kind}" d="M0 5.5H16"/></svg>`;
  return markup`<li>${sample}${meaning}</li>`;
}
