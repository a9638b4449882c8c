import type { VNode } from 'preact';
import { percent } from '../../src/text/numbers.js';
import { Card, Facts } from '../card.js';
import { BreakerSetting, DrainSetting, ObserveOnly, Setting } from '../controls/settings.js';
import type { Part } from '../data/parts.js';
import { State, type Tone } from '../mark.js';
import { Features } from './features.js';
import { Limits } from './limits.js';
import { Refusals } from './refusals.js';
import { Tenants } from './tenants.js';

type Seen = Part<'guard'>['seen'];

export function Guard({ part }: { part: Part<'guard'> }): VNode {
  const { seen } = part;
  const admission = seen.shedding ? 'Shedding' : seen.pressed ? 'Queueing' : 'Calm';
  return (
    <>
      {seen.features.length > 0 && <Features guard={part} />}
      <Card title="Protection">
        <Facts
          facts={{
            Admission: <State tone={admission === 'Calm' ? 'ok' : 'warn'}>{admission}</State>,
            Heartbeat: <State tone={seen.ready ? 'ok' : 'paused'}>{seen.ready ? 'Ready' : 'Not ready'}</State>,
            Running: seen.running,
            Waiting: seen.waiting,
            'Breaker trips': seen.breaker.trips,
          }}
        />
        <ul>
          <BreakerSetting part={part} hold={seen.breaker.hold} {...breakerState(seen.breaker)} />
          <ObserveOnly part={part} />
          <DrainSetting part={part} />
        </ul>
      </Card>
      {seen.dependencies.length > 0 && <Dependencies dependencies={seen.dependencies} />}
      {seen.limits.length > 0 && (
        <Limits limits={seen.limits} hint="How many requests of a kind may run" rest="All routes" />
      )}
      <Tenants tenants={seen.tenants} />
      <Refusals counts={seen.refused} />
    </>
  );
}

function breakerState({ state, cause, share }: Seen['breaker']): { tone: Tone; state: string } {
  if (state === 'tripped') return { tone: 'error', state: `Tripped: ${cause}` };
  if (state === 'recovering') return { tone: 'warn', state: `Recovering, at ${percent(share)}` };
  return { tone: 'ok', state: 'Serving' };
}

function Dependencies({ dependencies }: Pick<Seen, 'dependencies'>): VNode {
  return (
    <Card title="Dependencies" hint="What this server needs">
      <ul>
        {dependencies.map(({ name, up }) => (
          <Setting key={name} name={name} tone={up ? 'ok' : 'error'} state={up ? 'Up' : 'Down'} />
        ))}
      </ul>
    </Card>
  );
}
