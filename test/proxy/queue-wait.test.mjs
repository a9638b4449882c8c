import { channel } from 'node:diagnostics_channel';
import { describe, expect, test } from 'vitest';
import { steppedPipeline } from '../guard/support/pipeline.mjs';
import { ok } from '../support/nodes.mjs';
import { proxied, ROLES, send } from './support/traffic.mjs';

describe.for(ROLES)("a wait of 200 ms in an %s listener's queue", (role) => {
  async function sendAfterWait(t, { listener, cluster }) {
    const { url, seen } = await proxied(t, ok, { listener: { role, ...listener }, cluster });
    // The process stalls once the request has been read, and before the scheduler's turn.
    const stall = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 200);
    const onRead = ({ socket }) => socket.localPort === Number(new URL(url).port) && setImmediate(stall);
    const read = channel('http.server.request.start');
    read.subscribe(onRead);
    t.onTestFinished(() => read.unsubscribe(onRead));
    const { status, headers } = await send(url, '/', { method: 'POST' });
    return { verdict: [status, headers['weirgate-refused']], seen: seen() };
  }

  test('comes off the time that the node gets', async (t) => {
    const { verdict, seen } = await sendAfterWait(t, { cluster: { timeoutMs: 60_000 } });
    expect(verdict).toEqual([200, undefined]);
    expect(Number(seen[0].headers['weirgate-timeout-ms'])).toBeLessThanOrEqual(59_800);
  });

  test("ends in a refusal if it outlasts the route's timeout", async (t) => {
    const listener = { routes: [{ method: 'POST', timeoutMs: 100 }] };
    expect(await sendAfterWait(t, { listener })).toEqual({ verdict: [503, 'overloaded'], seen: [] });
  });
});

describe('a request with a timeout of 1 s', () => {
  const queue = (options) => steppedPipeline({ timeoutMs: 1000, ...options });

  test('that a limit holds back is refused while there is still time to say so', () => {
    const { clock, pipeline, refusals, arrive } = queue({ maxConcurrency: 1 });
    arrive();
    pipeline.take();
    arrive();
    clock.advance(2000);
    expect(refusals).toEqual([['overloaded', expect.toSatisfy((atMs) => atMs >= 950 && atMs < 1000)]]);
  });

  test('that only waits for its turn may start until nearly all of it is gone', () => {
    const { clock, pipeline, refusals, arrive } = queue();
    const first = arrive();
    arrive();
    clock.advance(940);
    expect(pipeline.take()).toBe(first);
    clock.advance(1000);
    expect(refusals).toEqual([['overloaded', expect.toSatisfy((atMs) => atMs >= 950 && atMs < 1000)]]);
  });
});
