/** Real registries on loopback, which a test can kill and start again on the same ports and data. */
import { spawn } from 'node:child_process';
import { generateKeyPairSync } from 'node:crypto';
import { Resolver } from 'node:dns/promises';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Agent, request } from 'undici';
import { makeCertificates } from '../../support/certificates.mjs';
import { sparePort } from '../../support/ports.mjs';
import { hasProgram } from '../../support/programs.mjs';
import { sleep, together } from '../../support/wait.mjs';

const FROM_CONDA = '`micromamba create -p DIR -c conda-forge etcd kubernetes-server consul`, with DIR/bin on PATH';

export const hasEtcd = () => hasProgram('etcd', FROM_CONDA);
export const hasConsul = () => hasProgram('consul', FROM_CONDA);
export const hasKubernetes = () => hasEtcd() && hasProgram('kube-apiserver', FROM_CONDA);
export const hasDnsmasq = () => hasProgram('dnsmasq', '`apt-get install dnsmasq-base`, with /usr/sbin on PATH');

const START_MS = 90_000;

export const newFolder = () => mkdtempSync(join(tmpdir(), 'weirgate-registry-'));

/** `isReady` may throw while the server starts. `close` also removes `folder`. */
export async function startServer(program, args, folder, isReady) {
  let child;
  let output = '';
  const server = {
    folder,
    async start() {
      child = spawn(program, args, { stdio: ['ignore', 'pipe', 'pipe'] });
      for (const stream of [child.stdout, child.stderr])
        stream.on('data', (text) => (output = (output + text).slice(-4000)));
      const deadline = performance.now() + START_MS;
      while (!(await isReady().catch(() => false))) {
        if (child.exitCode !== null || performance.now() > deadline) {
          await server.kill();
          throw new Error(`${program} did not start:\n${output}`);
        }
        await sleep(50);
      }
    },
    signal: (name) => child.kill(name),
    async kill() {
      if (child.kill('SIGKILL')) await once(child, 'exit');
    },
    async close() {
      await server.kill();
      rmSync(folder, { recursive: true, force: true });
    },
  };
  await server.start();
  return server;
}

/** Gives a function that asks one server, and resolves to the answer's JSON. It throws for a status of 300 or more. */
export function asker(origin, { headers: usual, tls } = {}) {
  // A kept connection would outlive a restart.
  const dispatcher = new Agent({ connect: tls, pipelining: 0 });
  return async (method, path, body, headers) => {
    const answer = await request(origin + path, {
      method,
      dispatcher,
      headers: { 'content-type': 'application/json', ...usual, ...headers },
      body: body === undefined ? undefined : JSON.stringify(body),
    });
    const text = await answer.body.text();
    if (answer.statusCode >= 300) throw new Error(`${method} ${path} got ${answer.statusCode}: ${text}`);
    return /^[[{]/.test(text) ? JSON.parse(text) : text;
  };
}

export const base64 = (text) => Buffer.from(text).toString('base64');

const asFlags = (settings) => Object.entries(settings).map(([name, value]) => `--${name}=${value}`);

/** With `tls`, which holds what a client needs, `flags` must name the server's own files. */
export async function startEtcd({ flags = [], tls, peer } = {}) {
  const folder = newFolder();
  const data = join(folder, 'data');
  const host = `127.0.0.1:${await sparePort()}`;
  const origin = `${tls ? 'https' : 'http'}://${host}`;
  peer ??= `http://127.0.0.1:${await sparePort()}`;
  const args = asFlags({
    'data-dir': data,
    'listen-client-urls': origin,
    'advertise-client-urls': origin,
    'listen-peer-urls': peer,
    'initial-advertise-peer-urls': peer,
    'initial-cluster': `default=${peer}`,
    'heartbeat-interval': 20,
    'election-timeout': 100,
  });
  const ask = asker(origin, { tls });
  const server = await startServer('etcd', [...args, ...flags], folder, () => ask('GET', '/health'));
  const under = (prefix) => ({ key: base64(prefix), range_end: base64(`${prefix.slice(0, -1)}0`) });
  return Object.assign(server, {
    host,
    origin,
    data,
    ask,
    under,
    put: (key, value) => ask('POST', '/v3/kv/put', { key: base64(key), value: base64(value) }),
    remove: (key) => ask('POST', '/v3/kv/deleterange', { key: base64(key) }),
    /** The pairs under a prefix that ends with a slash, with their keys and values as text. */
    async pairs(prefix) {
      const { kvs = [] } = await ask('POST', '/v3/kv/range', under(prefix));
      return kvs.map((pair) => ({ ...pair, key: atob(pair.key), value: atob(pair.value ?? '') }));
    },
  });
}

/** Three members of one cluster. Their elections are slow enough for a busy machine. */
export async function startEtcdMembers() {
  const peers = await together(3, async () => `http://127.0.0.1:${await sparePort()}`);
  const all = peers.map((peer, index) => `m${index}=${peer}`).join(',');
  const shared = { 'initial-cluster': all, 'heartbeat-interval': 100, 'election-timeout': 1000 };
  return together(3, (index) => startEtcd({ peer: peers[index], flags: asFlags({ name: `m${index}`, ...shared }) }));
}

/**
 * Unless it `keepsData`, it begins anew at each start. With `token`, ACLs deny all that they do not allow, and that token
 * may do anything. With `files`, the paths of `ca`, `cert` and `key`, `tlsHost` is a port that asks for a certificate.
 */
export async function startConsul({ token, files, keepsData } = {}) {
  const folder = newFolder();
  const [http, server, serf_lan, dns, https = -1] = await together(files ? 5 : 4, sparePort);
  const config = {
    disable_update_check: true,
    log_level: 'warn',
    connect: { enabled: false },
    ports: { http, https, server, serf_lan, serf_wan: -1, dns, grpc: -1 },
    ...(keepsData && { server: true, bootstrap: true, data_dir: folder, performance: { raft_multiplier: 1 } }),
    ...(token && {
      primary_datacenter: 'dc1',
      acl: { enabled: true, default_policy: 'deny', tokens: { master: token, agent: token } },
    }),
    ...(files && { ca_file: files.ca, cert_file: files.cert, key_file: files.key, verify_incoming_https: true }),
  };
  const file = join(folder, 'consul.json');
  writeFileSync(file, JSON.stringify(config));
  const args = [
    'agent',
    `-dev=${!keepsData}`,
    '-node=test',
    '-bind=127.0.0.1',
    '-client=127.0.0.1',
    `-config-file=${file}`,
  ];
  const host = `127.0.0.1:${http}`;
  const ask = asker(`http://${host}`, { headers: token && { 'x-consul-token': token } });
  const isReady = async () => {
    if (token) await ask('GET', '/v1/acl/policies');
    return (await ask('GET', '/v1/health/service/consul?passing&consistent')).length > 0;
  };
  return Object.assign(await startServer('consul', args, folder, isReady), {
    host,
    dnsHost: `127.0.0.1:${dns}`,
    tlsHost: `127.0.0.1:${https}`,
    ask,
    add: (Name, { host: Address, port: Port }, more) =>
      ask('PUT', '/v1/agent/service/register', { ID: `${Name}-${Port}`, Name, Address, Port, ...more }),
    remove: (name, { port }) => ask('PUT', `/v1/agent/service/deregister/${name}-${port}`),
    /** Also those whose checks fail. */
    instances: (name) => ask('GET', `/v1/health/service/${name}`),
  });
}

/** It answers for `.test`, with a TTL of 1 s. It reads the lines of config that `write` was given at its next start. */
export async function startDnsmasq() {
  const folder = newFolder();
  const port = await sparePort();
  const file = join(folder, 'dnsmasq.conf');
  const write = (lines) => writeFileSync(file, ['host-record=ready.test,127.0.0.1', ...lines, ''].join('\n'));
  write([]);
  const args = [
    '--keep-in-foreground',
    '--no-resolv',
    '--no-hosts',
    '--bind-interfaces',
    ...asFlags({
      'conf-file': file,
      'pid-file': '',
      'listen-address': '127.0.0.1',
      port,
      local: '/test/',
      'local-ttl': 1,
    }),
  ];
  const isReady = () => {
    const resolver = new Resolver({ timeout: 250, tries: 1 });
    resolver.setServers([`127.0.0.1:${port}`]);
    return resolver.resolve4('ready.test');
  };
  return Object.assign(await startServer('dnsmasq', args, folder, isReady), { port, write });
}

/** It has an etcd of its own. `kubeconfig` is the path of an administrator's. `ca` also signs `client`. */
export async function startKubernetes() {
  const [etcd, certificates, port] = await Promise.all([startEtcd(), makeCertificates(), sparePort()]);
  const { ca, client, server: identity } = certificates;
  const folder = newFolder();
  const saved = (name, text) => (writeFileSync(join(folder, name), text), join(folder, name));
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const signingKey = saved('sa.key', privateKey.export({ type: 'sec1', format: 'pem' }));
  const origin = `https://127.0.0.1:${port}`;
  const args = asFlags({
    'etcd-servers': etcd.origin,
    'cert-dir': folder,
    'tls-cert-file': saved('server.crt', identity.cert),
    'tls-private-key-file': saved('server.key', identity.key),
    'client-ca-file': saved('ca.crt', ca),
    'bind-address': '127.0.0.1',
    'secure-port': port,
    'advertise-address': '127.0.0.1',
    'endpoint-reconciler-type': 'none',
    'service-cluster-ip-range': '10.0.0.0/24',
    'token-auth-file': saved('tokens.csv', 'admin-token,admin,1,system:masters\n'),
    'authorization-mode': 'RBAC',
    'service-account-issuer': 'https://localhost',
    'service-account-key-file': signingKey,
    'service-account-signing-key-file': signingKey,
  });
  const ask = asker(origin, { headers: { authorization: 'Bearer admin-token' }, tls: { ca } });
  const kubeconfigFor = (name, user) =>
    saved(
      name,
      JSON.stringify({
        'current-context': 'test',
        contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
        clusters: [{ name: 'test', cluster: { server: origin, 'certificate-authority': 'ca.crt' } }],
        users: [{ name: 'test', user }],
      }),
    );
  const isReady = async () => (await ask('GET', '/readyz')) && ask('GET', '/api/v1/namespaces/default');
  const server = await startServer('kube-apiserver', args, folder, isReady).catch(async (error) => {
    await etcd.close();
    throw error;
  });
  const kubeconfig = kubeconfigFor('admin.json', { token: 'admin-token' });
  const close = () => server.close().then(() => etcd.close());
  return { ...server, close, etcd, port, origin, ca, client, ask, kubeconfigFor, kubeconfig };
}
