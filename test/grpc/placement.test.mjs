// Tenants, keys and hedges over gRPC.
import { describe, test } from 'vitest';
import { labelOf } from '../../src/config/tenants.js';
import { resultOfHedging } from '../support/hedging.mjs';
import { inTurn, together, until } from '../support/wait.mjs';
import { ask, clusterOf, fields, plainClient, startNode } from './support/echo.mjs';

const echoTenant = ({ metadata }, answer) => answer(null, { text: String(metadata.get('weirgate-tenant')) });

describe.concurrent('a unary call', () => {
  test('that stalls is answered by another node, and cancelled', async (t) => {
    const { result, stalled } = await resultOfHedging(async (handle) => {
      const safe = (call, answer) => handle(call, () => answer(null, call.request));
      const nodes = await together(2, () => startNode(t, { safe }));
      const { client } = clusterOf(t, nodes, { hedge: true, timeoutMs: 60_000, idempotent: '/test.Echo/Safe' });
      return () => ask(client, 'safe');
    });
    t.expect(result).toEqual({ text: 'hello' });
    await until(() => stalled.cancelled);
  });

  test('with a key keeps to its node', async (t) => {
    const nodes = await together(3, () => startNode(t));
    const { client } = clusterOf(t, nodes);
    await inTurn(12, () => ask(client, 'unary', 'hello', { key: 'user-7' }));
    t.expect(nodes.map(({ calls }) => calls.length).toSorted((a, b) => a - b)).toEqual([0, 0, 12]);
  });

  test.for([
    [true, labelOf('acme')],
    [false, ''],
  ])('inherits its tenant, which a guard with trust %s takes as %j', async ([trust, seen], t) => {
    const { client } = clusterOf(t, [await startNode(t, { unary: echoTenant }, { guard: { trust } })]);
    const unary = async (_, answer) => answer(null, await ask(client, 'unary'));
    const first = await startNode(t, { unary }, { guard: { tenant: ({ metadata }) => metadata.get('account') } });
    t.expect(await ask(plainClient(t, first), 'unary', 'hello', fields({ account: 'acme' }))).toEqual({ text: seen });
  });
});
