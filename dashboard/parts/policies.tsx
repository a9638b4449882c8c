import type { VNode } from 'preact';
import { percent } from '../../src/text/numbers.js';
import { Card, Facts } from '../card.js';
import { BreakerSetting } from '../controls/settings.js';
import type { Part } from '../data/parts.js';
import { capitalised } from '../text.js';

const TONES = { closed: 'ok', 'half-open': 'warn', open: 'error' } as const;

export function Breaker({ part }: { part: Part<'breaker'> }): VNode {
  const { state, hold, recent } = part.seen;
  return (
    <Card title="Protection">
      <Facts facts={{ 'Recent calls': recent.calls, Failed: recent.failures, Slow: recent.slow }} />
      <ul>
        <BreakerSetting part={part} hold={hold} tone={TONES[state]} state={capitalised(state)} />
      </ul>
    </Card>
  );
}

export function Throttle({
  refusalRate,
  hint = 'The chance that a call is refused, by its criticality',
}: Pick<Part<'throttle'>['seen'], 'refusalRate'> & { hint?: string }): VNode {
  const rates = Object.entries(refusalRate).map(([criticality, rate]) => [criticality, percent(rate)]);
  return (
    <Card title="Throttle" hint={hint}>
      <Facts facts={Object.fromEntries(rates)} />
    </Card>
  );
}
