import type { VNode } from 'preact';
import type { Sample } from '../../src/admin/traffic.js';
import { latency, roughly } from '../../src/text/numbers.js';
import { type Line, Plot } from './plot.js';

const CALLS: readonly Line[] = [
  { key: 'offered', label: 'Offered', meaning: 'All calls that came', dash: [4, 4] },
  { key: 'served', label: 'Served', meaning: 'Calls that succeeded', isFilled: true },
  { key: 'refused', label: 'Refused', meaning: 'Calls that weirgate turned away', dash: [10, 3] },
  { key: 'failed', label: 'Failed', meaning: 'Calls that ran or may have, and had no success', dash: [2, 2] },
];

const LATENCIES: readonly Line[] = [
  { key: 'p50Ms', label: 'p50', meaning: 'Half of the calls were faster', isFilled: true },
  { key: 'p99Ms', label: 'p99', meaning: '99 of 100 calls were faster', dash: [6, 3] },
];

const rate = (perSecond: number): string => (perSecond < 9995 ? roughly(perSecond) : `${roughly(perSecond / 1000)}k`);

interface Props {
  samples: readonly Sample[];
  now: number;
  spanMs: number;
  hasLatency: boolean;
}

export function Traffic({ samples, now, spanMs, hasLatency }: Props): VNode {
  const to = samples.at(-1)?.time ?? now;
  const shared = { samples, from: to - spanMs, to };
  return (
    <div class="plots">
      <Plot title="Calls per second" lines={CALLS} format={rate} {...shared} />
      {hasLatency && <Plot title="Latency" lines={LATENCIES} format={latency} {...shared} />}
    </div>
  );
}
