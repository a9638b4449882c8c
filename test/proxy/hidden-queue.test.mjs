// What the listener is told about an application that serves out of order.
import { expect, it, vi } from 'vitest';
import { Partition } from '../../src/guard/partition.js';
import { ok } from '../support/nodes.mjs';
import { proxied, send } from './support/traffic.mjs';

function spyOnPartitions(t, method) {
  const spy = vi.spyOn(Partition.prototype, method);
  t.onTestFinished(() => spy.mockRestore());
  return () => spy.mock.calls.map(([, value]) => value);
}

it('tells a new connection to the node from an open one', async (t) => {
  const isNew = spyOnPartitions(t, 'noteForwarded');
  const handler = ({ url }, response) => response.setHeader('connection', url.slice(1)).end();
  const { url } = await proxied(t, handler);
  for (const path of ['/close', '/keep-alive', '/keep-alive']) await send(url, path);
  expect(isNew().slice(1)).toEqual([true, false]);
});

it.for([
  ['is believed beside the token', '120', true, [120]],
  ['is ignored beside another token', '120', false, []],
  ['is ignored if it is no time', '-5', true, []],
  ['is cut to the timeout', '99999999', true, [expect.closeTo(60_000, -4)]],
])('a skipped wait %s, and stops at the proxy', async ([, value, echoes, expected], t) => {
  const skippedMs = spyOnPartitions(t, 'noteSkipped');
  const handler = (request, response) => {
    response.setHeader('weirgate-skipped-ms', value);
    response.setHeader('weirgate-attempt', echoes ? request.headers['weirgate-attempt'] : 'other');
    ok(request, response);
  };
  const { url } = await proxied(t, handler, { cluster: { timeoutMs: 60_000 } });
  const { status, headers } = await send(url, '/');
  expect([status, headers['weirgate-skipped-ms'], skippedMs()]).toEqual([200, undefined, expected]);
});
