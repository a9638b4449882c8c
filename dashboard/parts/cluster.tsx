import type { VNode } from 'preact';
import type { Status } from '../../src/admin/status.js';
import { percent } from '../../src/text/numbers.js';
import { Card, Facts } from '../card.js';
import { ObserveOnly, Setting } from '../controls/settings.js';
import { rowsOf } from '../data/nodes.js';
import type { Part } from '../data/parts.js';
import { Limits } from './limits.js';
import { Nodes } from './nodes.js';
import { Throttle } from './policies.js';
import { Refusals } from './refusals.js';
import { Tenants } from './tenants.js';

export function Cluster({ part, earlier }: { part: Part<'cluster'>; earlier: Status }): VNode {
  const { name, seen } = part;
  const { registry } = seen;
  const limits = seen.limits.map(({ route, window }) => ({ route, limit: window }));
  return (
    <>
      <Nodes cluster={name} rows={rowsOf(seen.nodes, earlier.clusters[name]?.nodes ?? [])} />
      <Card title="Protection">
        <Facts
          facts={{
            'Calls under way': seen.pending,
            'Waiting for room': seen.waiting,
            'Retries in budget': seen.retriesLeft,
            'Recovery lets pass': percent(seen.recoveryPassRate),
            'Nodes listed': seen.listed,
          }}
        />
        <ul>
          <ObserveOnly part={part} />
          {registry && (
            <Setting
              name={`Registry ${registry.name ?? ''}`}
              tone={registry.reachable ? 'ok' : 'warn'}
              state={registry.reachable ? 'Followed' : 'Unreachable'}
            />
          )}
        </ul>
      </Card>
      {limits.length > 0 && (
        <Limits limits={limits} hint="How many calls of a route may run, for each node" rest="Unnamed routes" />
      )}
      <Throttle
        refusalRate={seen.refusalRate}
        hint="The chance that a call is refused, on the route where it is highest"
      />
      <Tenants tenants={seen.tenants} />
      <Refusals counts={seen.refused} />
    </>
  );
}
