import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { inspect } from 'node:util';
import { afterEach, beforeEach, describe, test, vi } from 'vitest';
import { stringify } from 'yaml';
import { KubernetesAccess } from '../../src/discovery/kubernetes/access.js';
import { folderWith } from '../proxy/support/process.mjs';
import { rejection } from '../support/wait.mjs';

const configOf = (name, user = { token: name }, cluster = {}) => ({
  'current-context': name,
  contexts: [{ name, context: { cluster: name, user: name, namespace: name } }],
  clusters: [{ name, cluster: { server: `https://${name}.test:6443`, ...cluster } }],
  users: [{ name, user }],
});

const summaryOf = ({ origins, headers, namespace }) => [origins[0], headers.authorization, namespace];
const summaryFor = (name) => [`https://${name}.test:6443`, `Bearer ${name}`, name];

/** Notes each run in the file `runs`, and gives its first argument as the token. */
const plugin = (token, status = {}) => ({
  apiVersion: 'client.authentication.k8s.io/v1',
  command: process.execPath,
  args: [
    '-p',
    `fs.appendFileSync(process.env.RUNS, process.env.KUBERNETES_EXEC_INFO + '\\n');
     JSON.stringify({ status: { token: process.argv[1], ...${JSON.stringify(status)} } })`,
    token,
  ],
  env: [{ name: 'RUNS', value: join(home, 'runs') }],
});
const runs = () => readFileSync(join(home, 'runs'), 'utf8').trim().split('\n').map(JSON.parse);

let home;

function save(name, content) {
  writeFileSync(join(home, name), typeof content === 'string' ? content : stringify(content));
  return join(home, name);
}

const accessBy = (content) => new KubernetesAccess({ kubeconfig: save('config', content) });

beforeEach((t) => {
  home = folderWith(t);
  vi.stubEnv('HOME', home).stubEnv('USERPROFILE', home);
  vi.stubEnv('KUBECONFIG', '').stubEnv('KUBERNETES_SERVICE_HOST', '').stubEnv('KUBERNETES_SERVICE_PORT', '');
});
afterEach(() => void vi.unstubAllEnvs());

describe('finding the API server', () => {
  test('goes by the setting, then KUBECONFIG, then the home folder', async (t) => {
    await t.expect(new KubernetesAccess({}).get()).rejects.toThrow(`no kubeconfig at ${join(home, '.kube', 'config')}`);
    mkdirSync(join(home, '.kube'));
    save('.kube/config', configOf('home'));
    t.expect(summaryOf(await new KubernetesAccess({}).get())).toEqual(summaryFor('home'));
    vi.stubEnv('KUBECONFIG', save('other', configOf('variable'))).stubEnv('KUBERNETES_SERVICE_HOST', '127.0.0.1');
    t.expect(summaryOf(await new KubernetesAccess({}).get())).toEqual(summaryFor('variable'));
    t.expect(summaryOf(await accessBy(configOf('setting')).get())).toEqual(summaryFor('setting'));
  });

  test('with a service account never turns to a kubeconfig', async (t) => {
    mkdirSync(join(home, '.kube'));
    save('.kube/config', configOf('home'));
    for (const name of ['token', 'ca.crt', 'namespace']) save(name, 'pod\n');
    const access = new KubernetesAccess({ serviceAccount: home });
    await t.expect(access.get()).rejects.toThrow('KUBERNETES_SERVICE_HOST');
    vi.stubEnv('KUBERNETES_SERVICE_HOST', '::1');
    t.expect(summaryOf(await access.get())).toEqual(['https://[::1]:443', 'Bearer pod', 'pod']);
  });
});

describe('a kubeconfig', () => {
  test('may be several files, of which the first with a name decides and gives the folder', async (t) => {
    mkdirSync(join(home, 'keys'));
    save('keys/token', 'b\n');
    const paths = [
      join(home, 'missing'),
      '',
      save('empty', ''),
      save('comment', '# Written by a tool\n'),
      save('cleared', 'clusters: null\ncontexts: null\ncurrent-context: ""\npreferences: {}\nusers: null\n'),
      save('choice', 'current-context: b\n'),
      save('a', configOf('a')),
      save('keys/users', { users: [{ name: 'b', user: { tokenFile: 'token', token: 'old' } }] }),
      save('b', configOf('b', { token: 'shadowed' })),
    ];
    vi.stubEnv('KUBECONFIG', paths.join(delimiter));
    t.expect(summaryOf(await new KubernetesAccess({}).get())).toEqual(summaryFor('b'));
    t.expect(summaryOf(await new KubernetesAccess({ context: 'a' }).get())).toEqual(summaryFor('a'));
  });

  test('gives new credentials, but not another cluster after `kubectl config use-context`', async (t) => {
    const access = new KubernetesAccess({ kubeconfig: [save('a', ''), save('b', configOf('b'))].join(delimiter) });
    await access.get();
    save('a', configOf('a'));
    save('b', configOf('b', { token: 'new' }));
    t.expect(summaryOf(await access.get())).toEqual(['https://b.test:6443', 'Bearer new', 'b']);
  });

  test.for([
    ['https://rancher.test/k8s/clusters/c-1/', 'https://rancher.test/k8s/clusters/c-1'],
    ['a.test:6443', 'https://a.test:6443'],
    ['http://127.0.0.1:8001', 'http://127.0.0.1:8001'],
    ['https://ann:s3cret@a.test', 'https://a.test'],
  ])('may give its server as %s', async ([server, origin], t) => {
    t.expect((await accessBy(configOf('a', {}, { server })).get()).origins).toEqual([origin]);
  });

  test.for([
    [{ username: 'ann', password: 'a:b' }, { authorization: `Basic ${btoa('ann:a:b')}` }],
    [{ token: 'own', exec: { command: './missing' } }, { authorization: 'Bearer own' }],
    [{ 'client-certificate-data': 'UEVN', exec: { command: './missing' } }, {}],
    [{ as: '', 'as-groups': null, 'as-user-extra': {} }, {}],
  ])('with the user %j signs in as kubectl would', async ([user, headers], t) => {
    t.expect((await accessBy(configOf('a', user)).get()).headers).toEqual(headers);
  });

  const failing = (code) => configOf('a', { exec: { command: process.execPath, args: ['-e', code, 's3cret'] } });
  test.for([
    ['no current context', { ...configOf('a'), 'current-context': '' }, 'has no current context'],
    ['no such context', { ...configOf('a'), 'current-context': 'b' }, 'has no context named "b"'],
    ['no users', { ...configOf('a'), users: null }, 'has no user named "a"'],
    ['no server', configOf('a', {}, { server: null }), 'has no server'],
    ['a missing key', configOf('a', { 'client-key': 'me.key' }), 'me.key cannot be read'],
    ['an auth-provider', configOf('a', { 'auth-provider': { config: { 'id-token': 's3cret' } } }), 'auth-provider'],
    ['a proxy-url', configOf('a', {}, { 'proxy-url': 'socks5://ann:s3cret@localhost:1080' }), 'proxy-url'],
    ['groups to act as, but no user', configOf('a', { token: 's3cret', 'as-groups': ['ops'] }), 'one user in "as"'],
    ['a map to act as', configOf('a', { as: { name: 'ann' } }), 'must hold text'],
    ['extras in a list', configOf('a', { as: 'ann', 'as-user-extra': ['x'] }), 'a map of lists'],
    ['a plugin that needs a terminal', configOf('a', { exec: { command: 'x', interactiveMode: 'Always' } }), 'input'],
    ['broken YAML', 'users:\n- user:\n    token: s3cret: x\n', 'config:3: This is not valid YAML'],
    ['a missing plugin', configOf('a', { exec: { command: './missing' } }), 'it is not installed'],
    ['a failing plugin', failing('console.error("Sign in first"); process.exit(1)'), 'Sign in first'],
    ['a plugin that prints a bare token', failing('console.log("s3cret")'), 'no ExecCredential'],
    ['a plugin that gives nothing', failing('console.log(`{"status":{}}`)'), 'no ExecCredential'],
    ['a plugin that waits for input', failing('fs.readFileSync(0); process.exit(3)'), 'exit code 3'],
  ])('with %s says so, and shows no secret', async ([, content, words], t) => {
    const error = await rejection(accessBy(content).get());
    t.expect(error.message).toContain(words);
    t.expect(inspect(error)).not.toContain('s3cret');
  });
});

describe('a plugin', () => {
  test('runs once for as long as its credential and its entry hold', async (t) => {
    const access = accessBy(configOf('a', { exec: plugin('a', { expirationTimestamp: '2999-01-01T00:00:00Z' }) }));
    await access.get();
    t.expect(summaryOf(await access.get())).toEqual(summaryFor('a'));
    t.expect(runs()).toEqual([
      { apiVersion: 'client.authentication.k8s.io/v1', kind: 'ExecCredential', spec: { interactive: false } },
    ]);
    save('config', configOf('a', { exec: plugin('other') }));
    t.expect((await access.get()).headers.authorization).toBe('Bearer other');
  });

  test("is given the cluster's extension for it, with each value's type", async (t) => {
    const config = { account: '0123', regional: true, retries: 3 };
    const extensions = [
      { name: 'other', extension: { account: 'x' } },
      { name: 'client.authentication.k8s.io/exec', extension: config },
    ];
    const exec = { ...plugin('a'), provideClusterInfo: true };
    await accessBy(configOf('a', { exec }, { extensions, 'insecure-skip-tls-verify': true })).get();
    t.expect(runs()[0].spec.cluster).toEqual({
      server: 'https://a.test:6443',
      'insecure-skip-tls-verify': true,
      config,
    });
  });

  test('runs again as its credential expires, and is told the cluster if it asks', async (t) => {
    const exec = { ...plugin('a', { expirationTimestamp: new Date().toISOString() }), provideClusterInfo: true };
    const access = accessBy(configOf('a', { exec }, { 'certificate-authority-data': 'UEVN' }));
    await access.get();
    await access.get();
    const cluster = { server: 'https://a.test:6443', 'certificate-authority-data': 'UEVN' };
    t.expect(runs().map(({ spec }) => spec.cluster)).toEqual([cluster, cluster]);
  });
});
