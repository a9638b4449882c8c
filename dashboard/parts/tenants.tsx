import type { VNode } from 'preact';
import type { TenantSnapshot } from '../../src/policy/queue/tenants.js';
import { percent } from '../../src/text/numbers.js';
import { Card } from '../card.js';
import { Setting } from '../controls/settings.js';

export function Tenants({ tenants }: { tenants: readonly TenantSnapshot[] }): VNode | null {
  if (tenants.length === 0) return null;
  return (
    <Card title="Tenants" hint="Those that have lately had the most work">
      <ul>
        {tenants.map(({ tenant, share, calls, refused }) => (
          <Setting
            key={tenant}
            name={tenant}
            tone={refused > 0 ? 'warn' : 'ok'}
            state={`${percent(share)} of the work, ${refused} of ${calls} refused`}
          />
        ))}
      </ul>
    </Card>
  );
}
