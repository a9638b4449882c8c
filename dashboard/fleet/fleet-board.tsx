import type { VNode } from 'preact';
import { useRef } from 'preact/hooks';
import { type Dispute, type Fleet, type Process, refusalsInWords } from '../../src/cli/status/fleet/summary.js';
import { latency, roughly } from '../../src/text/numbers.js';
import { Card } from '../card.js';
import { State } from '../mark.js';
import { useShortlist } from '../shortlist.js';
import { isPointedAt, useSteady } from '../steady.js';
import { Text } from '../text.js';

const LEVELS = { ok: 'Healthy', warn: 'Degraded', error: 'Unhealthy', silent: 'No answer' };
const RATES = { offered: 'Calls/s', served: 'Served', failed: 'Failed', refused: 'Refused' } as const;
const MAX_NAMED = 5;

export function FleetBoard({ fleet }: { fleet: Fleet }): VNode {
  return (
    <div class="column fleet">
      <Services services={fleet.services} />
      {fleet.disputes.length > 0 && <Disputes disputes={fleet.disputes} />}
      <Processes processes={fleet.processes} />
    </div>
  );
}

function Services({ services }: Pick<Fleet, 'services'>): VNode {
  const { shown, filter, footer } = useShortlist(services, 'services', ({ name }) => name);
  return (
    <Card title="Services" hint="In the last second, added up" tools={filter}>
      <ul>
        {shown.map((service) => (
          <li key={`${service.kind} ${service.name}`} class="service">
            <div>
              <State tone={service.failed + service.refused > 0 ? 'warn' : 'ok'}>
                <Text>{service.name}</Text>
              </State>
              <p class="hint">
                {service.processes} {service.kind === 'guard' ? 'serving' : 'calling'}. Refused so far:{' '}
                <Text>{refusalsInWords(service) || 'none'}</Text>
              </p>
            </div>
            <dl>
              {Object.entries(RATES).map(([rate, term]) => (
                <div key={rate}>
                  <dt>{term}</dt>
                  <dd>{roughly(service[rate as keyof typeof RATES])}</dd>
                </div>
              ))}
              <div>
                <dt>p99</dt>
                <dd>{latency(service.p99Ms)}</dd>
              </div>
            </dl>
          </li>
        ))}
      </ul>
      {footer}
    </Card>
  );
}

function Disputes({ disputes }: { disputes: readonly Dispute[] }): VNode {
  const { shown, filter, footer } = useShortlist(disputes, 'disputes', ({ service, node }) => `${service} ${node}`);
  return (
    <Card title="Disputed nodes" hint="Some callers use them, and some do not" tools={filter}>
      <ul>
        {shown.map(({ service, node, views }) => (
          <li key={`${service} ${node}`}>
            <State tone="warn">
              <Text>{`${node} of ${service}`}</Text>
            </State>
            <div>
              {views.map(({ state, callers }) => (
                <p key={state} class="callers">
                  <Text>{`${state} for ${callers.length}:`}</Text>
                  {callers.slice(0, MAX_NAMED).map((address) => (
                    <ProcessLink key={address} address={address} />
                  ))}
                  {callers.length > MAX_NAMED && <span class="hint">and {callers.length - MAX_NAMED} more</span>}
                </p>
              ))}
            </div>
          </li>
        ))}
      </ul>
      {footer}
    </Card>
  );
}

function Processes({ processes }: { processes: readonly Process[] }): VNode {
  const body = useRef<HTMLUListElement>(null);
  const list = useShortlist(
    processes,
    'processes',
    ({ address, level, message }) => `${address} ${LEVELS[level]} ${message ?? ''}`,
  );
  const isInUse = isPointedAt(body.current) || body.current?.matches(':focus-within') === true;
  const current = new Map(processes.map((each) => [each.address, each]));
  const rows = useSteady(list.shown, isInUse, list.choice).map(
    ({ address }): Process => current.get(address) ?? { address, level: 'silent', message: 'it is no longer listed' },
  );
  const answered = processes.filter(({ level }) => level !== 'silent').length;
  const hint = `${answered} of ${processes.length} answered, ${isInUse ? 'order held' : 'troubled first'}`;
  return (
    <Card title="Processes" hint={hint} tools={list.filter}>
      <ul ref={body}>
        {rows.map(({ address, level, message }) => (
          <li key={address} class="process">
            <ProcessLink address={address} />
            <State tone={level === 'silent' ? 'error' : level}>{LEVELS[level]}</State>
            <span class="hint">
              <Text>{message ?? ''}</Text>
            </span>
          </li>
        ))}
      </ul>
      {list.footer}
    </Card>
  );
}

function ProcessLink({ address }: { address: string }): VNode {
  return (
    <a href={`?${new URLSearchParams({ process: address }).toString()}`}>
      <Text>{address}</Text>
    </a>
  );
}
