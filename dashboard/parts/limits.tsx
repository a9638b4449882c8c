import type { VNode } from 'preact';
import { roughly } from '../../src/text/numbers.js';
import { Card } from '../card.js';
import { Setting } from '../controls/settings.js';
import { useShortlist } from '../shortlist.js';

interface Props {
  limits: readonly { readonly route: string; readonly limit: number }[];
  hint: string;
  /** What to call the route `*`. */
  rest: string;
}

export function Limits({ limits, hint, rest }: Props): VNode {
  const { shown, filter, footer } = useShortlist(limits, 'limits', ({ route }) => route);
  return (
    <Card title="Limits" hint={hint} tools={filter}>
      <ul>
        {shown.map(({ route, limit }) => (
          <Setting key={route} name={route === '*' ? rest : route} tone="info" state={`${roughly(limit)} at once`} />
        ))}
      </ul>
      {footer}
    </Card>
  );
}
