// A tenant's way from a guard's hook down a chain, on real sockets.
import { describe } from 'vitest';
import { startAdmin } from '../../src/admin.js';
import { statusLines } from '../../src/cli/status/text.js';
import { labelOf } from '../../src/config/tenants.js';
import { hang, ok } from '../support/nodes.mjs';
import { it } from '../support/rig.mjs';
import { call } from '../proxy/support/configs.mjs';
import { until } from '../support/wait.mjs';

const ID = 'sk_live_0123456789';
const LABEL = labelOf(ID);
const BY_KEY = { tenant: ({ headers }) => headers['x-api-key'] };

const tenantsOf = ({ guard }) => guard.snapshot().tenants.map(({ tenant }) => tenant);
const echo = ({ headers }, response) => response.end(headers['weirgate-tenant'] ?? 'nobody');
const textAt = async (node, headers) => (await call(node.url, { headers })).text;

const calling =
  (cluster, initOf = () => {}) =>
  async (request, response) =>
    response.end(await (await cluster.fetch('/', initOf(request))).text());

describe.concurrent('a tenant', () => {
  it('passes down a chain as its label, with its weight', async ({ rig, expect }) => {
    const last = await rig.node(echo, { guard: { trust: true } });
    const middle = await rig.node(calling(rig.cluster(last)), { guard: { trust: true } });
    const first = await rig.node(calling(rig.cluster(middle)), { guard: { ...BY_KEY, tenantWeights: { [ID]: 2.5 } } });
    expect(await textAt(first, { 'x-api-key': ID })).toBe(`${LABEL};weight=2.5`);
    expect([first, middle, last].map(tenantsOf)).toEqual([[LABEL], [LABEL], [LABEL]]);
    expect(await textAt(first, {})).toBe('nobody');
  });

  it.for([
    ['names another', { tenant: 'other' }, labelOf('other')],
    ['names a number', { tenant: 7 }, labelOf('7')],
    ['inherits nothing', { inherit: false }, 'nobody'],
  ])('is not passed on by a call that %s', async ([, init, sent], { rig, expect }) => {
    const first = await rig.node(
      calling(rig.cluster(await rig.node(echo)), () => init),
      { guard: BY_KEY },
    );
    expect(await textAt(first, { 'x-api-key': ID })).toBe(sent);
  });

  it("is not taken from a stranger's header, which the handler does not see", async ({ rig, expect }) => {
    const node = await rig.node(echo, { guard: {} });
    expect([await textAt(node, { 'weirgate-tenant': LABEL }), tenantsOf(node)]).toEqual(['nobody', []]);
  });

  it('is not passed on with the headers of a service that has no guard', async ({ rig, expect }) => {
    const cluster = rig.cluster(await rig.node(echo));
    const first = await rig.node(calling(cluster, ({ headers }) => ({ headers })));
    expect(await textAt(first, { 'weirgate-tenant': LABEL })).toBe('nobody');
  });

  it('may be named by its id where the caller is trusted, which outranks the hook', async ({ rig, expect }) => {
    const node = await rig.node(ok, { guard: { trust: true, tenant: () => 'the gateway' } });
    await textAt(node, { 'weirgate-tenant': `${ID}; weight=1e9` });
    expect(tenantsOf(node)).toEqual([LABEL]);
  });

  it('shows in the status with its refusals, but not by its id, and in no metric', async ({
    rig,
    expect,
    onTestFinished,
  }) => {
    const node = await rig.node(hang, { guard: { ...BY_KEY, maxConcurrency: 1, maxWaitMs: 1 } });
    const held = textAt(node, { 'x-api-key': ID }).catch(() => {});
    await until(() => node.requests.length === 1);
    await textAt(node, { 'x-api-key': ID });
    const admin = await startAdmin({ shop: node.guard }, { listen: 0 });
    onTestFinished(() => admin.close());
    const [status, metrics] = await Promise.all(
      ['/status', '/metrics'].map(async (path) => (await call(admin.url + path)).text),
    );
    const text = statusLines(JSON.parse(status), 20, (_, each) => each).join('\n');
    expect(text).toMatch(new RegExp(`^TENANT OF shop .*REFUSED$[^]*^${LABEL} +0% +2 +1$`, 'm'));
    expect([status.includes(ID), metrics.includes(ID), metrics.includes(LABEL)]).toEqual([false, false, false]);
    await node.stop();
    await held;
  });
});
