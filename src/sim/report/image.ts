/** A chart of lines as an SVG file of its own. */
import { markup } from './markup.js';
import type { Chart } from './plot.js';
import { CHART_STYLES } from './styles.js';

const WIDTH = 760;
const HEIGHT = 300;
const MARGIN = { left: 52, top: 52, right: 24, bottom: 62 };
/** SVG cannot flow text, so the legend is spaced by a generous guess. */
const LETTER_WIDTH = 6.4;
const SAMPLE_WIDTH = 20;

/** It brings its own background, since the page around it may be dark while the system is light. */
export function chartImage({ title, svg, legend }: Chart, heading: string): string {
  let left = 16;
  const entries = legend.map(([kind, meaning]) => {
    const x = left;
    left += SAMPLE_WIDTH + 20 + LETTER_WIDTH * meaning.length;
    return markup`<path class="line ${kind}" d="M${x} ${HEIGHT - 19}h${SAMPLE_WIDTH}"/><text x="${x + SAMPLE_WIDTH + 5}" y="${HEIGHT - 15}">${meaning}</text>\n`;
  });
  const [width, height] = [WIDTH - MARGIN.left - MARGIN.right, HEIGHT - MARGIN.top - MARGIN.bottom];
  return markup`<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${HEIGHT}" viewBox="0 0 ${WIDTH} ${HEIGHT}">
<title>${heading}</title>
<style>${CHART_STYLES}.paper { fill: var(--paper); }
.heading { font-size: 14px; font-weight: 600; fill: var(--ink); }
</style>
<rect class="paper" width="100%" height="100%" rx="6"/>
<text class="heading" x="16" y="24">${heading}</text>
<text x="${WIDTH - MARGIN.right}" y="24" text-anchor="end">${title}</text>
<svg x="${MARGIN.left}" y="${MARGIN.top}" width="${width}" height="${height}" overflow="visible">${svg}</svg>
${entries}</svg>
`.text;
}
