import { describe, expect, vi } from 'vitest';
import { resultOf } from '../support/clients.mjs';
import { answer } from '../support/nodes.mjs';
import { it, states } from '../support/rig.mjs';
import { inTurn } from '../support/wait.mjs';

describe('observe-only mode', () => {
  it.for(['option', 'environment'])('by %s counts what it would throttle, and sends it', async (by, { rig }) => {
    const node = await rig.node(answer(429));
    if (by === 'environment') vi.stubEnv('WEIRGATE_OBSERVE_ONLY', '1');
    const cluster = rig.cluster(node, { observeOnly: by === 'option' });
    vi.unstubAllEnvs();
    expect(await inTurn(50, () => resultOf(cluster, { tenant: 'a' }))).toEqual(Array(50).fill(429));
    expect(cluster.snapshot()).toMatchObject({ observeOnly: true, calls: 50 });
    expect(cluster.snapshot().observed.throttled).toBeGreaterThan(10);
  });

  it('goes on calling the last node after it has gone out', async ({ rig }) => {
    const node = await rig.node(answer(500));
    const cluster = rig.cluster(node, { observeOnly: true, breaker: { consecutiveFailures: 2, openMs: 60_000 } });
    expect(await inTurn(10, () => resultOf(cluster, { method: 'POST' }))).toEqual(Array(10).fill(500));
    expect([states(cluster), cluster.snapshot().observed]).toEqual([['out'], { unavailable: 8 }]);
  });
});
