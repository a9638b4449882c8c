import type { VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import uPlot from 'uplot';
import type { Sample } from '../../src/admin/traffic.js';
import { NO_VALUE } from '../../src/text/numbers.js';
import { withGaps } from '../data/samples.js';
import { timeOfDay } from '../text.js';

export interface Line {
  /** Also names its colour in the style sheet. */
  readonly key: Exclude<keyof Sample, 'time'>;
  readonly label: string;
  readonly meaning: string;
  readonly dash?: number[];
  readonly isFilled?: boolean;
}

interface Props {
  title: string;
  lines: readonly Line[];
  format: (value: number) => string;
  samples: readonly Sample[];
  from: number;
  to: number;
}

const HALF_LABEL_PX = 22;

export function Plot({ title, lines, format, samples, from, to }: Props): VNode {
  const frame = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot | null>(null);
  const [pointedIndex, setPointedIndex] = useState<number | null>(null);
  const points = withGaps(samples.filter(({ time }) => time >= from));

  useLayoutEffect(() => {
    const created = (plot.current = new uPlot(optionsFor(lines, format, setPointedIndex), [], frame.current!));
    const resizing = new ResizeObserver(([entry]) => created.setSize(entry!.contentRect));
    resizing.observe(frame.current!);
    return () => {
      resizing.disconnect();
      created.destroy();
    };
  }, [lines, format]);

  useLayoutEffect(() => {
    const columns = lines.map(({ key }) => points.map((point) => point[key] ?? null));
    plot.current!.batch(() => {
      plot.current!.setData([points.map(({ time }) => time), ...columns], false);
      plot.current!.setScale('x', { min: from, max: to });
    });
  });

  const pointed = pointedIndex === null ? undefined : points[pointedIndex];
  const shown = pointed ?? points.at(-1);
  return (
    <figure class="card plot" aria-label={title}>
      <figcaption>
        <h3>{title}</h3>
        <span class="hint">{pointed && `at ${timeOfDay(pointed.time)}`}</span>
      </figcaption>
      <dl class="legend">
        {lines.map(({ key, label, meaning, dash }) => (
          <div key={key} title={meaning}>
            <dt>
              <svg viewBox="0 0 16 4" aria-hidden="true" style={{ stroke: `var(--${key})` }}>
                <path d="M0 2h16" stroke-dasharray={dash?.join(' ')} />
              </svg>
              {label}
            </dt>
            <dd>{shown?.[key] == null ? NO_VALUE : format(shown[key])}</dd>
          </div>
        ))}
      </dl>
      <div class="frame" ref={frame} aria-hidden="true" />
    </figure>
  );
}

/** Read at each drawing, so that the plot follows a change between light and dark. */
const styleOf = (name: string): string => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/** A label at the very end would be cut in half. */
function timeLabels(plot: uPlot, times: number[]): string[] {
  const end = plot.valToPos(plot.scales.x!.max!, 'x');
  return times.map((time) => (end - plot.valToPos(time, 'x') < HALF_LABEL_PX ? '' : timeOfDay(time)));
}

function optionsFor(
  lines: Props['lines'],
  format: Props['format'],
  onPoint: (index: number | null) => void,
): uPlot.Options {
  const axis = {
    stroke: () => styleOf('muted'),
    font: `11px ${styleOf('font')}`,
    ticks: { show: false },
    grid: { stroke: () => styleOf('line'), width: 1 },
  };
  return {
    width: 0,
    height: 0,
    ms: 1,
    padding: [8, 4, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false }, points: { show: false }, sync: { key: 'traffic' } },
    hooks: { setCursor: [({ cursor }) => onPoint(cursor.idx ?? null)] },
    scales: { y: { range: (_plot, _least, most) => [0, 1.1 * (most || 1)] } },
    axes: [
      { ...axis, grid: { show: false }, size: 24, space: 90, values: timeLabels },
      { ...axis, size: 50, space: 32, values: (_plot, values) => values.map(format) },
    ],
    series: [
      {},
      ...lines.map(({ key, dash, isFilled }) => ({
        stroke: () => styleOf(key),
        fill: isFilled ? () => `${styleOf(key)}1f` : undefined,
        dash: dash?.map((length) => length * devicePixelRatio),
        width: 1.75,
        points: { show: false },
      })),
    ],
  };
}
