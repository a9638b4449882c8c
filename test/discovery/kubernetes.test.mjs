import { readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { afterAll, beforeAll, describe, test, vi } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { KubernetesAccess } from '../../src/discovery/kubernetes/access.js';
import { realClock } from '../../src/runtime/clock.js';
import { RegistryClient } from '../../src/discovery/registry-client.js';
import { nodeFor, saying } from '../proxy/support/configs.mjs';
import { folderWith } from '../proxy/support/process.mjs';
import { makeCertificates } from '../support/certificates.mjs';
import { rejection, together, until } from '../support/wait.mjs';
import { startRelay } from './support/api-relay.mjs';
import { clusterOn, listenTo } from './support/listening.mjs';
import { base64, hasKubernetes, startKubernetes } from './support/servers.mjs';

const DOC = readFileSync(new URL('../../docs/reference/discovery.md', import.meta.url), 'utf8');
const [ROLE, BINDING] = parseAllDocuments(/^## Kubernetes.*?^```yaml\n(.*?)^```/ms.exec(DOC)[1]).map((each) =>
  each.toJS(),
);
const SLICES = '/apis/discovery.k8s.io/v1/namespaces/shop/endpointslices';
const RBAC = '/apis/rbac.authorization.k8s.io/v1/namespaces/shop';
const HTTP = { name: 'http', port: 8080 };
const METRICS = { name: 'metrics', port: 9090 };

describe.skipIf(!hasKubernetes())('Kubernetes', () => {
  let kubernetes, certificates, podsRelay;

  /** Makes or replaces the slice `service-part`. An endpoint may be only its address. */
  function putSlice(service, part, endpoints, { ports = [HTTP], addressType = 'IPv4' } = {}) {
    const name = `${service}-${part}`;
    const slice = {
      apiVersion: 'discovery.k8s.io/v1',
      kind: 'EndpointSlice',
      metadata: { name, labels: { 'kubernetes.io/service-name': service } },
      addressType,
      ports,
      endpoints: endpoints?.map((each) => (typeof each === 'string' ? { addresses: [each] } : each)),
    };
    const headers = { 'content-type': 'application/apply-patch+yaml' };
    return kubernetes.ask('PATCH', `${SLICES}/${name}?fieldManager=test`, slice, headers);
  }

  async function tokenOf(name) {
    const accounts = '/api/v1/namespaces/shop/serviceaccounts';
    await kubernetes
      .ask('GET', `${accounts}/${name}`)
      .catch(() => kubernetes.ask('POST', accounts, { metadata: { name } }));
    return (await kubernetes.ask('POST', `${accounts}/${name}/token`, { spec: {} })).status.token;
  }

  /** The authorizer hears of a binding a little after it is stored. */
  function untilAllowed({ kind, name }, verb) {
    const who =
      kind === 'Group' ? { groups: [name] } : { user: kind === 'User' ? name : `system:serviceaccount:shop:${name}` };
    const resourceAttributes = { namespace: 'shop', group: 'discovery.k8s.io', resource: 'endpointslices', verb };
    const review = () =>
      kubernetes.ask('POST', '/apis/authorization.k8s.io/v1/subjectaccessreviews', {
        spec: { ...who, resourceAttributes },
      });
    return until(async () => (await review()).status.allowed);
  }

  async function grant(name, verbs, subject = { kind: 'ServiceAccount', name, namespace: 'shop' }) {
    const metadata = { name };
    await kubernetes.ask('POST', `${RBAC}/roles`, { metadata, rules: [{ ...ROLE.rules[0], verbs }] });
    const roleRef = { ...BINDING.roleRef, name };
    await kubernetes.ask('POST', `${RBAC}/rolebindings`, { metadata, roleRef, subjects: [subject] });
    await untilAllowed(subject, verbs[0]);
  }

  const withFile = (service, path) => `k8s://shop/${service}?kubeconfig=${encodeURIComponent(path)}`;
  const withUser = (service, user) => withFile(service, kubernetes.kubeconfigFor(`${service}.json`, user));

  /** As kubectl writes it. */
  const kubeconfigOf = (port, cluster, user) => `apiVersion: v1
clusters:
- cluster:
    ${cluster}
    server: https://127.0.0.1:${port}
  name: arn:aws:eks:eu-west-1:1:cluster/shop
contexts:
- context:
    cluster: arn:aws:eks:eu-west-1:1:cluster/shop
    user: ann
  name: shop
current-context: shop
kind: Config
preferences: {}
users:
- name: ann
  user:
    ${user.join('\n    ')}
`;

  async function relayed(t, service, query) {
    const relay = await startRelay(kubernetes, certificates, query);
    t.onTestFinished(relay.close);
    const config = kubeconfigOf(relay.port, 'certificate-authority: ca.crt', ['token: admin-token']);
    const folder = folderWith(t, { config, 'ca.crt': certificates.ca });
    return { relay, spelling: withFile(service, join(folder, 'config')) };
  }

  beforeAll(async () => {
    [kubernetes, certificates] = await Promise.all([startKubernetes(), makeCertificates()]);
    podsRelay = await startRelay(kubernetes, certificates, { timeoutSeconds: 1 });
    vi.stubEnv('HOME', kubernetes.folder).stubEnv('KUBECONFIG', kubernetes.kubeconfig);
    vi.stubEnv('KUBERNETES_SERVICE_HOST', '127.0.0.1').stubEnv('KUBERNETES_SERVICE_PORT', String(podsRelay.port));
    await kubernetes.ask('POST', '/api/v1/namespaces', { metadata: { name: 'shop' } });
    await kubernetes.ask('POST', `${RBAC}/roles`, ROLE);
    await kubernetes.ask('POST', `${RBAC}/rolebindings`, BINDING);
    await untilAllowed(BINDING.subjects[0], 'list');
    await putSlice('plain', 'a', ['10.1.0.1']);
  }, 120_000);

  afterAll(async () => {
    podsRelay?.close();
    await kubernetes?.close();
  });

  describe.concurrent('slices', () => {
    test("give each endpoint's zone", async (t) => {
      await putSlice('zoned', 'a', [{ addresses: ['10.1.0.1'], zone: 'eu-west-1a' }, '10.1.0.2']);
      const heard = listenTo(t, 'k8s://shop/zoned:http');
      await heard.toList(['10.1.0.1:8080', '10.1.0.2:8080']);
      t.expect(heard.entries.map(({ zone }) => zone)).toEqual(['eu-west-1a', undefined]);
    });

    test('are joined, and only ready endpoints count', async (t) => {
      const endpoint = (host, conditions) => ({ addresses: [`10.1.0.${host}`], conditions });
      await putSlice('many', 'a', [endpoint(1, { ready: true }), endpoint(2, { ready: false }), endpoint(3)]);
      await putSlice('many', 'b', [
        endpoint(1, { ready: true }),
        endpoint(4, { ready: false, serving: true, terminating: true }),
        { addresses: ['10.1.0.5', '10.1.0.6'] },
      ]);
      await putSlice('many', 'placeholder', undefined, { ports: null });
      const heard = listenTo(t, 'k8s://shop/many:http');
      await heard.toList(['10.1.0.1:8080', '10.1.0.3:8080', '10.1.0.5:8080']);
      await putSlice('many', 'a', [endpoint(2, { ready: true })]);
      await heard.toList(['10.1.0.1:8080', '10.1.0.2:8080', '10.1.0.5:8080']);
      await kubernetes.ask('DELETE', `${SLICES}/many-b`);
      await heard.toList(['10.1.0.2:8080']);
      await kubernetes.ask('DELETE', `${SLICES}/many-a`);
      await heard.toList([]);
      t.expect(heard.events).toEqual([]);
    });

    test('keep a pod that is not ready while no other is, and never one that has gone', async (t) => {
      const [unready, gone] = await together(2, () => nodeFor(t, saying('ok')));
      const put = (part, { port }, endpoints) =>
        putSlice('ends', part, endpoints, { addressType: 'FQDN', ports: [{ ...HTTP, port }] });
      await Promise.all([put('a', unready, ['127.0.0.1']), put('b', gone, ['127.0.0.1'])]);
      const { cluster } = clusterOn(t, 'k8s://shop/ends:http');
      await until(() => cluster.snapshot().listed === 2);
      await put('b', gone, []);
      await put('a', unready, [{ addresses: ['127.0.0.1'], conditions: { ready: false } }]);
      await until(() => cluster.snapshot().listed === 0);
      t.expect(cluster.snapshot().nodes).toMatchObject([{ address: unready.url }]);
      // Something still answers at both addresses, as another pod would.
      await put('a', unready, []);
      await until(() => cluster.snapshot().kept === 0);
      t.expect(await rejection(cluster.fetch('/'))).toMatchObject({ reason: 'unavailable' });
    });

    const DNS = { name: 'dns', port: 53, protocol: 'UDP' };
    test.for([
      ['a name', ':metrics', [[HTTP, METRICS]], ['10.1.0.1:9090']],
      ['a number', ':9090', [[HTTP, METRICS]], ['10.1.0.1:9090']],
      ['the only TCP port', '', [[DNS, HTTP]], ['10.1.0.1:8080']],
      ['the only port for any number', ':80', [[{ port: 8080 }]], ['10.1.0.1:8080']],
      ['a name whose number changes', ':http', [[HTTP], [{ ...HTTP, port: 81 }]], ['10.1.0.1:8080', '10.1.0.2:81']],
      ['no other port of pods that lack the number', ':8080', [[HTTP, METRICS], [METRICS]], ['10.1.0.1:8080']],
      ['the number where there are no ports', ':7000', [[]], ['10.1.0.1:7000']],
      ['a scheme', ':http?scheme=https', [[HTTP]], ['https://10.1.0.1:8080']],
    ])('take %s', async ([title, ending, portLists, expected], t) => {
      const service = title.toLowerCase().replaceAll(' ', '-');
      await together(portLists.length, (i) => putSlice(service, i, [`10.1.0.${i + 1}`], { ports: portLists[i] }));
      await listenTo(t, 'k8s://shop/'.concat(service, ending)).toList(expected);
    });

    test.for([
      ['none', '', 'Name a port'],
      ['name', ':htp', 'There is no port "htp"'],
      ['number', ':80', 'There is no port "80"'],
    ])('tell their ports after a wrong one: %s', async ([service, port, words], t) => {
      await putSlice(service, 'a', ['10.1.0.1'], { ports: [HTTP, METRICS] });
      const heard = listenTo(t, `k8s://shop/${service}${port}`);
      t.expect((await heard.outage()).message).toBe(`${words}. The pods' ports are: http (8080), metrics (9090)`);
      t.expect(heard.lists).toEqual([]);
    });

    test('of a dual-stack Service give each pod once', async (t) => {
      await putSlice('dual', 'six', ['fd00::1'], { addressType: 'IPv6' });
      const heard = listenTo(t, 'k8s://shop/dual');
      await heard.toList(['[fd00::1]:8080']);
      await putSlice('dual', 'four', ['10.1.0.1']);
      await heard.toList(['10.1.0.1:8080']);
    });

    test('count only once the last page has come', async (t) => {
      await together(5, (i) => putSlice('paged', i, [`10.1.0.${i}`]));
      const { relay, spelling } = await relayed(t, 'paged', { limit: 2 });
      const heard = listenTo(t, spelling);
      await until(() => heard.lists.length > 0);
      t.expect(heard.lists[0]).toHaveLength(5);
      t.expect(relay.asked.filter((each) => each.continue).length).toBeGreaterThanOrEqual(2);
    });

    test('that change between two watches arrive, with no new listing', async (t) => {
      await putSlice('ending', 'a', ['10.1.0.1']);
      const { relay, spelling } = await relayed(t, 'ending', { timeoutSeconds: 1 });
      relay.before = () => relay.asked.length === 3 && putSlice('ending', 'a', ['10.1.0.2']);
      const heard = listenTo(t, spelling);
      await heard.toList(['10.1.0.2:8080']);
      t.expect(relay.asked.filter(({ watch }) => !watch)).toHaveLength(1);
      t.expect(heard.events).toEqual([]);
    });
  });

  describe.concurrent('access', () => {
    test('in a pod needs only the documented role, and follows a rotated token', async (t) => {
      const [a, b] = await together(2, (i) => nodeFor(t, saying('ab'[i])));
      // Only this type of address can be a loopback one.
      const list = ({ port }) =>
        putSlice('pod', 'a', ['127.0.0.1'], { addressType: 'FQDN', ports: [{ ...HTTP, port }] });
      await list(a);
      const [first, second] = [await tokenOf('default'), await tokenOf('default')];
      t.expect(second).not.toBe(first);
      const folder = folderWith(t, { token: first, next: `${second}\n`, 'ca.crt': certificates.ca, namespace: 'shop' });
      const { cluster, events } = clusterOn(t, `k8s://pod:http?serviceAccount=${encodeURIComponent(folder)}`, {
        timeoutMs: 20_000,
      });
      const answer = async () => (await cluster.fetch('/')).text();
      t.expect(await answer()).toBe('a');
      renameSync(join(folder, 'next'), join(folder, 'token'));
      await until(() => podsRelay.asked.at(-1).authorization === `Bearer ${second}`);
      await list(b);
      await until(async () => (await answer()) === 'b');
      t.expect(events.filter(({ name }) => name !== 'list')).toEqual([]);
    });

    test('without the role is an event, and the cause of refusals', async (t) => {
      const token = await tokenOf('stranger');
      const { cluster, events } = clusterOn(t, withUser('denied', { token }), { heartbeat: false });
      await until(() => events.length > 0);
      t.expect(events).toMatchObject([{ name: 'registry', registry: 'k8s://shop/denied', reachable: false }]);
      t.expect(events[0].error.message).toMatch(/403.*shop:stranger" cannot list resource "endpointslices"/);
      const refusal = await rejection(cluster.run(() => {}, { timeoutMs: 50 }));
      t.expect(refusal.cause.message).toBe(events[0].error.message);
      t.expect(inspect([events, refusal, cluster.snapshot()], { depth: 9 })).not.toContain(token);
    });

    test('that may list but not watch is one outage, until it may', async (t) => {
      await Promise.all([grant('lister', ['list']), putSlice('half', 'a', ['10.1.0.1'])]);
      const heard = listenTo(t, withUser('half', { token: await tokenOf('lister') }));
      await until(() => heard.lists.length >= 3);
      t.expect(heard.events).toHaveLength(1);
      t.expect(heard.events[0].error.message).toContain('cannot watch resource "endpointslices"');
      await grant('watcher', ['watch'], { kind: 'ServiceAccount', name: 'lister', namespace: 'shop' });
      await until(() => heard.events.length > 1);
      t.expect(heard.events.map(({ reachable }) => reachable)).toEqual([false, true]);
    });

    test('by a client certificate works from files and from data', async (t) => {
      await grant('certified', ['list', 'watch'], { kind: 'User', name: 'test-client' });
      const { port, ca, client } = kubernetes;
      const folder = folderWith(t, {
        'ca.crt': ca,
        'me.crt': client.cert,
        'me.key': client.key,
        files: kubeconfigOf(port, 'certificate-authority: ./ca.crt', [
          'client-certificate: me.crt',
          'client-key: me.key',
        ]),
        data: kubeconfigOf(port, `certificate-authority-data: ${base64(ca)}`, [
          `client-certificate-data: ${base64(client.cert)}`,
          `client-key-data: ${base64(client.key)}`,
        ]),
      });
      for (const name of ['files', 'data'])
        await listenTo(t, withFile('plain', join(folder, name))).toList(['10.1.0.1:8080']);
    });

    test('as another user has the rights of that one', async (t) => {
      await grant('readers', ['list', 'watch'], { kind: 'Group', name: 'readers' });
      const user = { token: 'admin-token', as: 'ann' };
      const refusal = await listenTo(t, withUser('acting', user)).outage();
      t.expect(refusal.message).toMatch(/403.*User "ann" cannot list/);
      const member = kubernetes.kubeconfigFor('member.json', { ...user, 'as-groups': ['others', 'readers'] });
      await listenTo(t, withFile('plain', member)).toList(['10.1.0.1:8080']);
    });

    test('as another user tells the server all about that one', async (t) => {
      const [groups, extra] = [['a, b', 'købere'], { 'shop.test/scopes (100%)': ['view', '日本'], team: ['7'] }];
      const user = { token: 'admin-token', as: 'zoë', 'as-uid': '007', 'as-groups': groups, 'as-user-extra': extra };
      const access = new KubernetesAccess({ kubeconfig: kubernetes.kubeconfigFor('whole.json', user) });
      const ask = { path: '/apis/authentication.k8s.io/v1/selfsubjectreviews', body: {} };
      const { body } = await new RegistryClient(() => access.get(), realClock).json(ask);
      t.expect(body.status.userInfo).toEqual({
        username: 'zoë',
        uid: '007',
        groups: [...groups, 'system:authenticated'],
        extra,
      });
    });

    test('checks the certificate of the server, unless told not to', async (t) => {
      const folder = folderWith(t, {
        other: kubeconfigOf(kubernetes.port, `certificate-authority-data: ${base64(certificates.ca)}`, ['token: x']),
        unchecked: kubeconfigOf(kubernetes.port, 'insecure-skip-tls-verify: True', ['token: admin-token']),
      });
      await listenTo(t, withFile('plain', join(folder, 'unchecked'))).toList(['10.1.0.1:8080']);
      t.expect((await listenTo(t, withFile('plain', join(folder, 'other'))).outage()).message).toMatch(/certificate/);
    });

    test('by a plugin asks it again once its token is refused', async (t) => {
      const credential = (token) => JSON.stringify({ status: { token, expirationTimestamp: '2999-01-01T00:00:00Z' } });
      const issued = join(folderWith(t, { issued: credential('revoked-token') }), 'issued');
      const args = ['-p', 'fs.readFileSync(process.argv[1], "utf8")', issued];
      await putSlice('plugin', 'a', ['10.1.0.1']);
      const heard = listenTo(t, withUser('plugin', { exec: { command: process.execPath, args, env: null } }));
      t.expect((await heard.outage()).message).toBe('The registry answered 401: Unauthorized');
      writeFileSync(issued, credential('admin-token'));
      await heard.toList(['10.1.0.1:8080']);
    });
  });

  // Last and alone, since only a restarted server has forgotten a version that is this young.
  test('lists again after 410 Gone, which is no outage', { timeout: 120_000 }, async (t) => {
    await putSlice('gone', 'a', ['10.1.0.1']);
    const { relay, spelling } = await relayed(t, 'gone');
    let restart;
    relay.before = async ({ watch }, outgoing) => {
      if (!watch) return;
      outgoing.flushHeaders();
      await (restart ??= (async () => {
        await putSlice('gone', 'a', ['10.1.0.2']);
        await kubernetes.kill();
        await kubernetes.start();
      })());
    };
    const heard = listenTo(t, spelling);
    await until(() => restart?.then(() => true));
    await heard.toList(['10.1.0.2:8080']);
    t.expect(relay.answers.join('')).toMatch(/"type":"ERROR".*"code":410/);
    t.expect(heard.events).toEqual([]);
  });
});
