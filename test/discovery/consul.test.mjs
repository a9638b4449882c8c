import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe } from 'vitest';
import { folderWith } from '../proxy/support/process.mjs';
import { makeCertificates } from '../support/certificates.mjs';
import { resultOf } from '../support/clients.mjs';
import { answer, ok, sequence } from '../support/nodes.mjs';
import { sparePort } from '../support/ports.mjs';
import { it } from '../support/rig.mjs';
import { sleep, together, until } from '../support/wait.mjs';
import { eventsOf, newName, own, untilUsing } from './support/callers.mjs';
import { startRelay } from './support/relays.mjs';
import { hasConsul, startConsul } from './support/servers.mjs';

const ROOT = 'root-token';

describe.skipIf(!hasConsul()).concurrent('Consul', () => {
  let consul;
  beforeAll(async () => void (consul = await startConsul({ token: ROOT })));
  afterAll(() => consul?.close());

  async function tokenWith(Rules) {
    const { ID } = await consul.ask('PUT', '/v1/acl/policy', { Name: newName(), Rules });
    return (await consul.ask('PUT', '/v1/acl/token', { Policies: [{ ID }] })).SecretID;
  }

  it('uses the instances that pass and have the tag, and passes over one with no port', async ({ rig, expect }) => {
    const name = newName();
    const [a, sick, untagged] = await rig.nodes(3);
    const Tags = ['v 2'];
    await consul.add(name, { host: '', port: a.port }, { Tags });
    await consul.add(name, sick, { Tags, Check: { TTL: '10m' } });
    await consul.add(name, untagged);
    await consul.add(name, { host: '127.0.0.1', port: 0 }, { Tags });
    const cluster = rig.cluster(
      `consul://127.0.0.1:${await sparePort()},${consul.host}/${name}?token=${ROOT}&tag=v%202&dc=dc1`,
    );
    const [problems, outages] = [eventsOf(cluster, 'unreadable'), eventsOf(cluster, 'registry')];
    await untilUsing(cluster, [a]);
    await consul.ask('PUT', `/v1/agent/check/pass/service:${name}-${sick.port}`);
    await untilUsing(cluster, [a, sick]);
    await consul.ask('PUT', `/v1/agent/check/warn/service:${name}-${sick.port}`);
    await untilUsing(cluster, [a]);
    expect(problems).toMatchObject([{ problem: expect.stringContaining('port 0') }]);
    expect(outages).toEqual([]);
  });

  it("takes each instance's weight", async ({ rig, expect }) => {
    const name = newName();
    const [light, heavy] = await rig.nodes(2);
    await consul.add(name, light);
    await consul.add(name, heavy, { Weights: { Passing: 7, Warning: 1 } });
    const cluster = rig.cluster(`consul://${consul.host}/${name}?token=${ROOT}`);
    await untilUsing(cluster, [light, heavy]);
    const weights = Object.fromEntries(cluster.snapshot().nodes.map(({ address, weight }) => [address, weight]));
    expect(weights).toEqual({ [light.url]: 1, [heavy.url]: 7 });
  });

  it('blocks while nothing changes, also for a service that it does not know', async ({
    rig,
    expect,
    onTestFinished,
  }) => {
    const relay = await startRelay({ onTestFinished }, consul.host);
    rig.cluster(`consul://${relay.host}/${newName()}?token=${ROOT}`);
    const indexes = () => Array.from(relay.sent.matchAll(/index=(\d+)/g), ([, index]) => Number(index));
    await until(() => indexes().length > 1);
    await sleep(1500);
    // Changes to other services may wake it, but only with a higher index.
    expect(indexes()).toEqual([...new Set(indexes())]);
  });

  it('lists and registers with the ACL rules of the docs, and reads a token file anew', async ({
    rig,
    expect,
    onTestFinished,
  }) => {
    const name = newName();
    const place = `consul://${consul.host}/${name}`;
    const reader = await tokenWith(`service "${name}" { policy = "read" }\nnode_prefix "" { policy = "read" }`);
    const writer = await tokenWith(`service "${name}" { policy = "write" }`);
    const file = join(folderWith({ onTestFinished }, { token: 'unknown-token\n' }), 'token');
    const cluster = rig.cluster(`${place}?tokenFile=${file}`);
    const events = eventsOf(cluster, 'registry');
    const refused = await rig.node(ok, { guard: { register: `${place}?token=${reader}` } });
    const refusals = eventsOf(refused.guard, 'registry');
    const a = await rig.node(ok, { guard: { register: `${place}?token=${writer}`, drain: { maxNoticeMs: 0 } } });
    await until(() => events.length > 0 && refusals.length > 0);
    expect(events[0].error.message).toMatch(/403: .*ACL not found/);
    expect(refusals[0].error.message).toMatch(/403: .*Permission denied/);
    expect(refusals[0].registry).toBe(place);

    writeFileSync(file, `${reader}\n`);
    await untilUsing(cluster, [a]);
    const script = rig.script(`console.log((await weirgate.createCluster({ nodes: '${place}' }).fetch('/')).status);`, {
      CONSUL_HTTP_TOKEN: reader,
    });
    expect([await script.exited, script.stdout]).toEqual([0, '200\n']);
    const anonymous = rig.cluster(place);
    const lists = eventsOf(anonymous, 'list');
    await until(() => lists.length > 0);
    expect(lists).toEqual([{ listed: 0, kept: 0, message: 'the list has 0 nodes' }]);

    await cluster.close();
    await a.guard.drain();
    await until(async () => (await consul.instances(name)).length === 0);
  });

  it('speaks TLS with a client certificate, to Consul and to the nodes', async ({ rig, expect, onTestFinished }) => {
    const { ca, server, client } = await makeCertificates();
    const folder = folderWith({ onTestFinished }, { ca, ...client, 'own.crt': server.cert, 'own.key': server.key });
    const at = (name) => join(folder, name);
    const files = { ca: at('ca'), cert: at('own.crt'), key: at('own.key') };
    const place = `consul+https://${(await own({ onTestFinished }, startConsul({ files }))).tlsHost}/orders?ca=${at('ca')}`;
    const known = `${place}&cert=${at('cert')}&key=${at('key')}`;
    const a = await rig.node(ok, { tls: server, guard: { register: known } });
    const cluster = rig.cluster(`${known}&scheme=https`, { tls: { ca } });
    await untilUsing(cluster, [a]);
    expect(await resultOf(cluster)).toBe(200);
    const stranger = rig.cluster(place);
    await until(() => !stranger.snapshot().registry.reachable);
  });

  it('serves callers that start while a restarted Consul replays its log', async ({ rig, expect, onTestFinished }) => {
    const server = await own({ onTestFinished }, startConsul({ keepsData: true }));
    const [a] = await rig.nodes(1);
    // The service comes last in a long log, so the replay spends a while without it.
    const others = (batch) =>
      Array.from({ length: 60 }, (_, index) => ({
        Service: { Verb: 'set', Node: 'other', Service: { ID: `${batch}-${index}`, Service: 'other' } },
      }));
    await server.ask('PUT', '/v1/catalog/register', { Node: 'other', Address: '127.0.0.1' });
    await together(20, (batch) => server.ask('PUT', '/v1/txn', others(batch)));
    await server.add('orders', a);
    await until(async () => (await server.instances('orders')).length > 0);
    await server.kill();

    const results = [];
    const callers = setInterval(
      () => results.push(resultOf(rig.cluster(`consul://${server.host}/orders`, { timeoutMs: 50_000 }))),
      50,
    );
    await server.start().finally(() => clearInterval(callers));
    expect(new Set(await Promise.all(results))).toEqual(new Set([200]));
  });
});

describe.concurrent('a stand-in for Consul', () => {
  const listing = (headers, instances = []) =>
    answer(200, { connection: 'close', ...headers }, JSON.stringify(instances));

  it('starts over when the index falls, and takes an index of 0 for 1', async ({ rig, expect }) => {
    const agent = await rig.node(
      sequence(...['50', '7', '7', '0', '0', 'x'].map((index) => listing({ 'x-consul-index': index }))),
    );
    rig.cluster(`consul://${agent.address}/orders`);
    await until(() => agent.requests.length >= 7);
    const asked = agent.requests.slice(0, 7).map(({ url }) => /index=(\d+)/.exec(url)[1]);
    expect(asked).toEqual(['0', '50', '0', '7', '0', '1', '1']);
  });

  it('does not believe the list that came with a fallen index, and asks for a consistent one', async ({
    rig,
    expect,
  }) => {
    const [a] = await rig.nodes(1);
    const full = (index) =>
      listing({ 'x-consul-index': index }, [{ Node: { Address: a.host }, Service: { Port: a.port } }]);
    const agent = await rig.node(sequence(full('50'), listing({ 'x-consul-index': '7' }), full('50'), full('51')));
    const lists = eventsOf(rig.cluster(`consul://${agent.address}/orders`), 'list');
    await until(() => agent.requests.length >= 4);
    expect(agent.requests.slice(0, 4).map(({ url }) => url.includes('consistent'))).toEqual([true, false, true, false]);
    expect(lists).toMatchObject([{ listed: 1, kept: 0 }]);
  });

  it('tells when ACLs have hidden every instance', async ({ rig, expect }) => {
    const agent = await rig.node(listing({ 'x-consul-index': '5', 'x-consul-results-filtered-by-acls': 'true' }));
    const events = eventsOf(rig.cluster(`consul://${agent.address}/orders`), 'registry');
    await until(() => events.length > 0);
    expect(events[0].error.message).toContain('token may not read');
  });
});
