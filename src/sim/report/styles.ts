/**
 * The hues follow Okabe and Ito's set for colour-blind readers. No line depends on hue alone: each also has its own
 * width or dashes.
 */
import { Markup } from './markup.js';

export const CHART_STYLES = new Markup(`
:root {
  --paper: #fff; --ink: #1b2129; --soft: #57616d; --rule: #dfe3e8; --span: #f1f3f6; --judged: #9aa5b1;
  --blue: #0072b2; --orange: #c77700; --red: #c4421a; --purple: #a8508a;
  --in-service: #cfe2ee; --limited: #3f8fc7; --ramping: #f0cf3a; --trial: #d55e00; --out: #252b33;
}
@media (prefers-color-scheme: dark) {
  :root {
    --paper: #12161c; --ink: #e6eaef; --soft: #9ca7b4; --rule: #2e3641; --span: #1c222b; --judged: #667382;
    --blue: #56b4e9; --orange: #e69f00; --red: #f07a4a; --purple: #dd93bd;
    --in-service: #2c4356; --limited: #4498d1; --ramping: #e3c22c; --trial: #c85400; --out: #d5dae1;
  }
}
text { font: 12px system-ui, -apple-system, 'Segoe UI', Helvetica, Arial, sans-serif; fill: var(--soft); }
.plot { overflow: visible; }
.level { text-anchor: end; }
.time { text-anchor: middle; }
.note { fill: var(--ink); stroke: var(--paper); stroke-width: 3; stroke-linejoin: round; paint-order: stroke; }
.span { fill: var(--span); }
.grid { stroke: var(--rule); }
.axis { stroke: var(--judged); }
.line { fill: none; stroke-linejoin: round; vector-effect: non-scaling-stroke; }
.judged { stroke: var(--judged); stroke-width: 4; }
.area { fill: var(--blue); opacity: 0.2; }
.goodput, .median { stroke: var(--blue); stroke-width: 2.25; }
.goodput.none { stroke: var(--red); stroke-dasharray: 2 2.5; }
.goodput.breaker { stroke: var(--purple); stroke-width: 1.5; }
.capacity { stroke: var(--ink); stroke-width: 1; }
.offered { stroke: var(--orange); stroke-width: 1.5; stroke-dasharray: 5 3; }
.p99 { stroke: var(--orange); stroke-width: 1.25; }
.timeout { stroke: var(--ink); stroke-width: 1; stroke-dasharray: 2 3; }
.state { shape-rendering: crispEdges; }
.in-service { fill: var(--in-service); }
.limited { fill: var(--limited); }
.ramping { fill: var(--ramping); }
.trial { fill: var(--trial); }
.out { fill: var(--out); }
`);

export const PAGE_STYLES = new Markup(`
:root { color-scheme: light dark; }
body {
  max-width: 1380px; margin: 0 auto; padding: 32px clamp(14px, 3vw, 36px) 48px;
  font: 15px/1.5 system-ui, -apple-system, 'Segoe UI', Helvetica, Arial, sans-serif;
  color: var(--ink); background: var(--paper);
}
h1, h2, p, figure, ul { margin: 0; padding: 0; }
header { overflow-wrap: anywhere; }
h1 { font-size: 30px; line-height: 1.25; }
.description { font-size: 18px; max-width: 60em; margin: 2px 0 6px; }
.soft { color: var(--soft); }
.small { font-size: 13px; }
.scroll { overflow-x: auto; margin: 22px 0 10px; }
table { border-collapse: collapse; width: 100%; white-space: nowrap; font-variant-numeric: tabular-nums; }
th, td { padding: 7px 0 7px 18px; text-align: right; border-bottom: 1px solid var(--rule); }
thead th { font-size: 13px; font-weight: 500; color: var(--soft); }
tr > :first-child { position: sticky; left: 0; padding: 7px 6px 7px 0; text-align: left; background: var(--paper); }
tbody th, td:first-of-type { font-weight: 600; }
a { color: inherit; text-decoration: none; }
a:hover { text-decoration: underline; }
.bar { width: clamp(44px, 16vw, 220px); height: 10px; margin-left: 10px; background: var(--span); fill: var(--blue); }
section { margin-top: 26px; break-inside: avoid; }
section + section { margin-top: 18px; padding-top: 16px; border-top: 1px solid var(--rule); }
h2 { font-size: 18px; }
h2 span { margin-left: 8px; font-size: 15px; font-weight: 400; white-space: nowrap; }
.charts { display: grid; gap: 12px 22px; margin-top: 6px; }
@media (min-width: 1000px) { .charts { grid-template-columns: repeat(3, minmax(0, 1fr)); } }
figcaption { font-size: 13px; font-weight: 500; }
.frame { padding: 20px 14px 30px 46px; }
.plot { display: block; width: 100%; height: 150px; }
.legend { display: flex; flex-wrap: wrap; gap: 0 11px; list-style: none; font-size: 12px; color: var(--soft); }
.legend svg { margin-right: 4px; vertical-align: -1px; }
footer { margin-top: 28px; padding-top: 14px; border-top: 1px solid var(--rule); }
`);
