import { expect } from 'vitest';
import { resultOf } from '../../test/support/clients.mjs';
import { ok } from '../../test/support/nodes.mjs';
import { it, states } from '../../test/support/rig.mjs';
import { sleep } from '../../test/support/wait.mjs';

// brpc's test of staggered revival sends a call every 1 ms to servers that take 100 ms. One busy process cannot keep
// that pace, so each call is stretched and the 100 at once stay the same. The gap between the nodes grows with it: it
// must last until the first node would be overrun, and end before the hold does.
const STRETCH = 4;
const GAP_MS = 1400;
const CAPACITY = 70;

function withCapacity() {
  let running = 0;
  return (request, response) => {
    if (running >= CAPACITY) return void setTimeout(ok, 1000 * STRETCH, request, response).unref();
    running++;
    setTimeout(() => {
      running--;
      ok(request, response);
    }, 100 * STRETCH);
  };
}

/** Never makes up for lost time, so a stall of the process thins the load and sends no burst. */
async function callSteadily(cluster, goesOn) {
  const calls = [];
  while (goesOn(calls.length)) {
    calls.push(resultOf(cluster));
    await sleep(STRETCH);
  }
  return calls;
}

it('meters calls while nodes return one by one, so that the first is not overrun', async ({ rig }) => {
  const nodes = [await rig.stoppedNode(withCapacity()), await rig.stoppedNode(withCapacity())];
  const cluster = rig.cluster(nodes, {
    timeoutMs: 300 * STRETCH,
    heartbeat: false,
    retry: false,
    breaker: { openMs: 3000, maxOpenMs: 3000, minCalls: 20, failureRate: 0.3 },
    windows: false,
    ramp: false,
    throttle: false,
    recovery: { minNodes: 2, holdMs: 2000 },
  });
  await resultOf(cluster);
  await sleep(GAP_MS);
  await resultOf(cluster);
  expect(states(cluster)).toEqual(['out', 'out']);
  await Promise.all(nodes.map((node) => node.start()));

  const endsAt = performance.now() + 3500;
  const during = await callSteadily(cluster, () => performance.now() < endsAt);
  const afterwards = await callSteadily(cluster, (count) => count < 1000);

  const results = await Promise.all(during);
  expect(results.filter((result) => result !== 200 && result !== 'recovering')).toEqual(['unavailable']);
  expect(results.lastIndexOf('recovering')).toBeGreaterThan(results.indexOf(200));
  expect((await Promise.all(afterwards)).filter((result) => result !== 200)).toEqual([]);
  expect(cluster.snapshot().nodes.map((node) => node.removals)).toEqual([1, 1]);
});
