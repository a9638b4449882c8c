/** The controls that apply to a part as a whole. */
import type { ComponentChildren, VNode } from 'preact';
import type { BreakerHold } from '../../src/policy/hold.js';
import type { Part, PartName } from '../data/parts.js';
import { State, type Tone } from '../mark.js';
import { Text } from '../text.js';
import { Choice } from './choice.js';
import { useSend } from './commands.js';

interface SettingProps {
  name: string;
  hint?: string;
  tone: Tone;
  state: string;
  children?: ComponentChildren;
}

export function Setting({ name, hint, tone, state, children }: SettingProps): VNode {
  return (
    <li class="setting">
      <div>
        <Text>{name}</Text>
        <p class="hint">{hint}</p>
      </div>
      <State tone={tone}>{state}</State>
      {children}
    </li>
  );
}

export function ObserveOnly({ part: { kind, name, seen } }: { part: Part<'cluster' | 'guard'> }): VNode {
  const send = useSend();
  const observed = Object.values(seen.observed).reduce((sum, each) => sum + each, 0);
  return (
    <Setting
      name="Observe only"
      hint="Counts what it would hold back or refuse, and does neither."
      tone={seen.observeOnly ? 'paused' : 'ok'}
      state={seen.observeOnly ? `Observing: ${observed} counted` : 'Protecting'}
    >
      <Choice
        label="Observe only"
        options={['off', 'on', 'auto']}
        chosen={seen.holds.find((held) => held.switch === 'observe-only')?.hold ?? 'auto'}
        onChoose={(hold) => send('hold/observe-only', { kind, name, hold })}
      />
    </Setting>
  );
}

interface BreakerProps extends Pick<SettingProps, 'tone' | 'state'> {
  part: PartName;
  hold: BreakerHold;
}

export function BreakerSetting({ part: { kind, name }, hold, ...shown }: BreakerProps): VNode {
  const send = useSend();
  const warning = {
    question: `Open the breaker of ${name}?`,
    consequence: 'It will refuse new calls until you set it to Auto or Closed.',
    verb: 'Open the breaker',
  };
  return (
    <Setting name="Breaker" hint="Open refuses calls. Closed never trips." {...shown}>
      <Choice
        label="Breaker"
        options={['open', 'closed', 'auto']}
        chosen={hold}
        onChoose={(next) => send('hold/breaker', { kind, name, hold: next }, next === 'open' ? warning : undefined)}
      />
    </Setting>
  );
}

const PHASES = {
  serving: 'Not begun',
  notice: 'Telling its callers',
  finish: 'Finishing its work',
  stopped: 'Drained',
};

export function DrainSetting({ part: { kind, name, seen } }: { part: Part<'guard'> }): VNode {
  const send = useSend();
  const isServing = seen.phase === 'serving';
  const isOutbound = 'role' in seen && seen.role === 'outbound';
  const canDrain = isServing && !isOutbound;
  const warning = {
    question: `Drain ${name}?`,
    consequence: 'It will tell its callers, finish its work and stop listening. A drain cannot be undone.',
    verb: 'Drain',
  };
  return (
    <Setting
      name="Drain"
      hint={isOutbound ? 'It drains only when the proxy stops.' : 'Tells callers, finishes its work and stops.'}
      tone={isServing ? 'ok' : 'paused'}
      state={PHASES[seen.phase]}
    >
      <button aria-disabled={!canDrain} onClick={() => canDrain && send('drain', { kind, name }, warning)}>
        Drain…
      </button>
    </Setting>
  );
}
