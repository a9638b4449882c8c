/** Heartbeats over HTTP, on the connections that calls use. */
import type { OnPulse, Pulse } from '../../../cluster/nodes/heartbeats.js';
import type { Node } from '../../../cluster/nodes/node.js';
import { basicAuthorization } from './dialer.js';
import type { Pools } from './pools.js';
import { headerValue } from '../raw-headers.js';
import { type Breakage, type Head, Transfer } from './transfer.js';
import { ATTEMPT, bareValue, freshToken, keyword, READY_PATH, REFUSED, SERVICE, serviceOnWire } from '../../wire.js';
import { soon } from '../../../runtime/timers.js';
import { detached } from '../../../runtime/context.js';

export interface HttpHeartbeat {
  /** A path of the user's own, which must answer 2xx. */
  readonly path?: string | undefined;
  readonly service?: string | undefined;
  readonly sendHeaders: boolean;
}

const BODY_IDLE_MS = 5000;

export function askOverHttp(pools: Pools, node: Node, heartbeat: HttpHeartbeat, done: OnPulse): () => void {
  const { credentials } = node.address.http!;
  const headers = heartbeat.sendHeaders ? [ATTEMPT, freshToken()] : [];
  if (credentials !== undefined) headers.push('authorization', basicAuthorization(credentials));
  let isGivenUp = false;
  // Outside undici's callbacks, since what follows may send calls on this very connection.
  const finish: OnPulse = (pulse, guard) => soon(() => isGivenUp || done(pulse, guard));

  const owner = {
    onHead(_: Transfer, head: Head): void {
      const pulse = pulseOf(head, heartbeat);
      const name = headerValue(head.headers, SERVICE);
      if (name !== undefined) pools.guarded.add(node);
      // A 5xx may come from a balancer that has no guard to ask just now.
      else if (heartbeat.path === undefined && head.status < 500) pools.guarded.delete(node);
      if (pulse !== 'ready' && pulse !== 'unguarded') transfer.connection.retire();
      transfer.discard();
      // A guard gives no name on a path of the user's own.
      if (name === undefined) finish(pulse, heartbeat.path === undefined ? null : undefined);
      else finish(pulse, bareValue(name));
    },
    onBroken(_: Transfer, breakage: Breakage, error: Error): void {
      if (breakage === 'no-connection') pools.lastDialError = error;
      finish(breakage === 'no-connection' ? 'unreachable' : breakage === 'own-shortage' ? 'unasked' : 'lost');
    },
  };
  const transfer = new Transfer(pools.of(node).take('open'), owner, BODY_IDLE_MS, true);
  // A call can bring a heartbeat forward, and must not lend it its trace.
  detached(() =>
    transfer.start({ method: 'GET', path: heartbeat.path ?? READY_PATH, headers, bodyTimeout: BODY_IDLE_MS }),
  );
  return () => {
    isGivenUp = true;
    transfer.abort();
  };
}

function pulseOf({ status, headers }: Head, { path, service }: HttpHeartbeat): Pulse {
  const guardsName = headerValue(headers, SERVICE);
  const isOk = status < 300;
  if (guardsName === undefined) {
    // A 5xx with no name may come from a balancer in front of the right service.
    if (service !== undefined) return status >= 500 ? 'unready' : 'other-service';
    return path === undefined ? 'unguarded' : isOk ? 'ready' : 'unready';
  }
  if (service !== undefined && bareValue(guardsName) !== serviceOnWire(service)) return 'other-service';
  return isOk ? 'ready' : keyword(headerValue(headers, REFUSED)) === 'draining' ? 'draining' : 'starting';
}
