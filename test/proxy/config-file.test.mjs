import { readFileSync } from 'node:fs';
import Ajv from 'ajv';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { parse } from 'yaml';
import { editorSchema } from '../../src/proxy/config-schema.js';
import { EXAMPLE, mistakeIn, planOf, withCluster, withListener, withNodes } from './support/configs.mjs';

afterEach(() => vi.unstubAllEnvs());

const clusterOf = (content) => planOf(content).clusters.get('app').cluster;
const nodesOf = (content) => clusterOf(content).nodes.addresses.map(({ id }) => id);
const listenerOf = (content) => planOf(content).listeners[0];

function meaningOf(content) {
  const { listeners, clusters, admin, log } = planOf(content);
  const upstreams = [...clusters].map(([name, { cluster }]) => [name, cluster.nodes.addresses, cluster.control]);
  return { listeners: listeners.map(({ key, role, config }) => [key, role, config]), upstreams, admin, log };
}

const AS_JSON = JSON.stringify(parse(EXAMPLE), null, '\t');
const RESPELLED = {
  'quoted numbers': EXAMPLE.replace(/: (1|8081|9901)$/gm, ': "$1"'),
  'other durations': EXAMPLE.replace('200ms', '"200"').replace('500ms', '0.5 s'),
  'lists of one': EXAMPLE.replace('POST', '[post]').replace('127.0.0.1:3000', '[127.0.0.1:3000]'),
  'nodes in one text': EXAMPLE.replace(/\[(10\..*)\]/, '$1'),
  'anchors and a merge': `x-usual: &usual { timeoutMs: 500ms }\n${EXAMPLE.replace('timeoutMs: 500ms', '<<: *usual')}`,
  JSON: AS_JSON,
};

describe('a config as people save it', () => {
  test('the example in the docs means what it says', () => {
    const { listeners, clusters, admin } = planOf(EXAMPLE);
    expect(listeners.map(({ key, role, endpoint }) => [key, role, endpoint])).toEqual([
      ['in', 'inbound', { host: '0.0.0.0', port: 8080 }],
      ['out', 'outbound', { host: '127.0.0.1', port: 8081 }],
    ]);
    expect(clusters.get('orders').cluster.control.timeoutMs).toBe(500);
    expect(admin).toEqual({ endpoint: { host: '127.0.0.1', port: 9901 }, token: undefined });
  });

  test.for(
    Object.entries({
      ...RESPELLED,
      'a byte order mark and CRLF': `\ufeff${EXAMPLE.replaceAll('\n', '\r\n')}`,
      'UTF-16': Buffer.from(`\ufeff${EXAMPLE}`, 'utf16le'),
      'big-endian UTF-16': Buffer.from(`\ufeff${EXAMPLE}`, 'utf16le').swap16(),
      comments: EXAMPLE.replaceAll('\n', ' # why\n'),
      'JSON with comments and a last comma': `// ours\n${AS_JSON.replace('"auto"', '"auto", /* last */')}`,
    }),
  )('%s', ([, content]) => expect(meaningOf(content)).toEqual(meaningOf(EXAMPLE)));

  test('UTF-16 with no mark is refused with the cause', () => {
    expect(mistakeIn(Buffer.from(EXAMPLE, 'utf16le').swap16())).toMatch(/^c\.yaml:1: .*UTF-16 with a byte order mark/);
  });

  test('an alias means what its own option makes of it', () => {
    const { config } = listenerOf(`x-a: &a 1.10\n${withListener('routes: [{ headers: { x-v: *a }, timeoutMs: *a }]')}`);
    expect(config.routes[0]).toMatchObject({ headers: { 'x-v': ['1.10'] }, timeoutMs: 1.1 });
  });

  test('text that looks like a truth value or a number stays text', () => {
    const { config } = listenerOf(
      withListener('features: { f: { routes: /a, hold: off } }\nroutes: [{ headers: { x-v: [1.10, no] } }]'),
    );
    expect([config.features.f.hold, config.routes[0].headers]).toEqual(['off', { 'x-v': ['1.10', 'no'] }]);
  });
});

describe('a mistake gives its file, line and key', () => {
  const offWhen = (signal) =>
    `dependencies: { redis: { probe: 'tcp://h:1' } }\nfeatures:\n  f:\n    routes: /a\n    offWhen:\n      - pressure\n      - ${signal}`;

  test.for([
    [withCluster('timeout: 5s'), 6, '"clusters.app.timeout" is unknown. Did you mean "timeoutMs"?'],
    [withCluster('retry:\n  atempts: 2'), 7, '"clusters.app.retry.atempts" is unknown. Did you mean "attempts"?'],
    [withCluster('timeoutMs: 0,5s'), 6, '"clusters.app.timeoutMs" must be a number of milliseconds'],
    [withCluster('heartbeat: false'), 6, '"clusters.app.heartbeat" cannot be false behind an inbound listener'],
    [withCluster('nodes: h:1'), 6, 'The key "nodes" is already set on line 5'],
    [withCluster('tls:\n  ca: no.pem'), 7, 'names "no.pem", which cannot be read: there is no such file'],
    [withNodes('\n      - h:1\n      - h:x'), 8, '"clusters.app.nodes[1]" is not an address'],
    [withNodes('localhost:8080'), 2, 'the proxy would call itself'],
    [withListener('listen: 65536'), 6, '"listeners.in.listen" must be a port or host:port'],
    [withListener('listen: 127.0.1:80'), 6, '"listeners.in.listen" must be a port or host:port'],
    [withListener('listen: 127.0.0.256:80'), 6, '"listeners.in.listen" must be a port or host:port'],
    [withListener('listen: [::1]:80'), 6, 'Put the value in quotes'],
    [withListener('routes:\n  - host: *.example.com'), 7, 'Text that starts with * needs quotes'],
    [withListener('dependencies: { db: { probe: tcp://${HOST}:1 } }'), 6, 'Put the value in quotes'],
    [withListener('dependencies: { db: { probe: "tcp://h:0" } }'), 6, 'db.probe" must be tcp://host:port'],
    [withListener('dependencies: { db: { probe: "http://u:5%@h" } }'), 6, 'db.probe" has a stray "%"'],
    [withListener('routes:\n  - path: /a\n  - cluster: App'), 8, 'names "App". Did you mean "app"?'],
    [withListener('routes:\n  - cluster: orders'), 7, 'names "orders". There are: app'],
    [withListener(offWhen('presure')), 12, 'Did you mean "pressure"?'],
    [withListener(offWhen('clustr: app')), 12, 'offWhen[1].clustr" is unknown. Did you mean "cluster"?'],
    [withListener(offWhen('dependency: reddis')), 12, 'Did you mean "redis"?'],
    [withListener('drain:\n  minNoticeMs: 9s\n  deadlineMs: 1s'), 8, 'drain.deadlineMs" must be at least'],
    [`${withListener('listen: 90')}admin: 90`, 7, '"admin" is 127.0.0.1:90, but the listener "in" has that port'],
    [`${withListener('listen: 90')}admin: 0.0.0.0:91`, 7, '"admin" must be on loopback'],
    ['future: 1\nversion: 2', 2, '"version" must be 1'],
    [`x-a: &a\n  retry:\n    atempts: 2\n${withCluster('<<: [{}, *a]')}`, 3, 'retry.atempts" is unknown'],
    [`x-a: &a { maxWaiting: 1 }\n${withCluster('<<: *a\nmaxWaiting: -1')}`, 8, 'maxWaiting" must be'],
    [withCluster('<<: { __proto__: { timeoutMs: 5 } }'), 6, '"clusters.app.__proto__" is unknown'],
    ['# nothing yet', 1, 'A config is a map of keys'],
  ])('%#: line $1, $2', ([content, line, words]) => {
    const message = mistakeIn(content);
    expect(message).toMatch(new RegExp(`^c\\.yaml:${line}: `));
    expect(message).toContain(words);
  });
});

describe('what could be read in two ways', () => {
  const [THOUSANDS, OCTAL, SEPARATOR] = [
    'could separate thousands',
    'could mean octal',
    'nothing between its thousands',
  ];

  test.for([
    [withListener('maxConnections: 20.000'), THOUSANDS],
    [withListener('maxHeaderBytes: 16.384'), THOUSANDS],
    [withCluster('maxWaiting: "1.000"'), THOUSANDS],
    [withCluster('timeoutMs: 1.234'), THOUSANDS],
    [withCluster('timeoutMs: 2.500 ms'), THOUSANDS],
    [withCluster('breaker: { openMs: 1.500 }'), THOUSANDS],
    [withCluster('maxWaiting: ${T_NO:-5.000}'), THOUSANDS],
    [withListener('routes: [{ timeoutMs: 30.000 }]'), THOUSANDS],
    [withCluster('maxWaiting: 0100'), OCTAL],
    [withCluster('timeoutMs: "0250"'), OCTAL],
    ...['1,000', '1_000', "1'000", '1 000', '1.000.000'].map((typed) => [
      withCluster(`maxWaiting: ${typed}`),
      SEPARATOR,
    ]),
    [withCluster('breaker: { openMs: 1,500 }'), SEPARATOR],
    [withNodes('10.0.0.012:80'), 'malformed IPv4'],
    [withNodes('${T_NO:-a:1,10.1.2:80}'), 'malformed IPv4'],
    [withCluster('egressProxy: http://10.1.2:3128'), 'malformed IPv4'],
    [withListener('listen: 127.0.0.010:80'), 'malformed IPv4'],
    [withListener('listen: 0x7f000001:80'), 'malformed IPv4'],
    [withListener('routes: [{ host: 10.0.0.010 }]'), 'malformed IPv4'],
    [withListener('dependencies: { db: { probe: "tcp://10.0.0.010:5432" } }'), 'malformed IPv4'],
    [withListener('dependencies: { db: { probe: "https://u:p@10.5/health" } }'), 'malformed IPv4'],
    [withListener('dependencies: { db: { probe: "tcp://a,b:5432" } }'), 'looks like a list'],
    [withListener('dependencies: { db: { probe: "http://a/up,http://b/up" } }'), 'looks like a list'],
    [withListener('exempt: /up,/ready'), 'an entry of its own'],
    [withListener('classify: [{ path: "/u/{name}", criticality: sheddable }]'), 'as in /orders/:id'],
  ])('is refused with its line and the cause: %#, $1', ([content, cause]) => {
    expect(mistakeIn(content)).toMatch(/^c\.yaml:6: /);
    expect(mistakeIn(content)).toContain(cause);
  });

  test('is refused in JSON, behind an alias, and for the admin endpoint', () => {
    expect(mistakeIn(AS_JSON.replace('"500ms"', '1.500'))).toContain(THOUSANDS);
    expect(mistakeIn(`x-a: &a { maxWaiting: 2.000 }\n${withCluster('<<: *a')}`)).toContain(THOUSANDS);
    expect(mistakeIn(`admin: 127.0.0.010:9901\n${withNodes('a:1')}`)).toContain('malformed IPv4');
  });

  test('is read where only one reading is possible', () => {
    const lines = 'maxWaiting: 08\ntimeoutMs: 1.250s\nretry: { attempts: 2.000 }\nbreaker: { failureRate: 0.500 }';
    expect(clusterOf(withCluster(lines)).control).toMatchObject({
      maxWaiting: 8,
      timeoutMs: 1250,
      retry: { attempts: 2 },
      trip: { failureRate: 0.5 },
    });
    expect(listenerOf(withListener('breaker: { latencyMs: 1e3, percentile: 99.900 }')).config.breaker).toEqual({
      latencyMs: 1000,
      percentile: 99.9,
    });
  });

  test("a route's two methods must agree", () => {
    expect(mistakeIn(withListener('routes: [{ path: POST /a, method: GET }]'))).toContain('no request can match');
    expect(() => planOf(withListener('routes: [{ path: GET /a, method: [PUT, HEAD] }]'))).not.toThrow();
  });
});

describe('environment variables', () => {
  test('give numbers, durations, truth values and lists', () => {
    vi.stubEnv('T_TIMEOUT', '1m30s\n');
    vi.stubEnv('T_NODES', 'a:1, b:2 c:3');
    const { control } = clusterOf(withCluster('timeoutMs: ${T_TIMEOUT}\nmaxWaiting: ${T_NO:-7}\nretry: ${T_NO:-off}'));
    expect(control).toMatchObject({ timeoutMs: 90_000, maxWaiting: 7, retry: false });
    expect(nodesOf(withNodes('${T_NODES}'))).toEqual(['http://a:1', 'http://b:2', 'http://c:3']);
  });

  test('an empty default leaves an option or an entry unset', () => {
    expect(clusterOf(withCluster('timeoutMs: ${T_NO:-}')).control.timeoutMs).toBe(10_000);
    expect(nodesOf(withNodes('["${T_NO:-}", a:1]'))).toEqual(['http://a:1']);
  });

  test('are only ever text, and are expanded once', () => {
    vi.stubEnv('T_BODY', 'a: b\n} ${HOME} $&');
    const { config } = listenerOf(withListener('routes: [{ fallback: { body: "${T_BODY} $${X} $5" } }]'));
    expect(String(config.routes[0].fallback.body)).toBe('a: b\n} ${HOME} $& ${X} $5');
  });

  test('one that is unset, empty or misspelt is a mistake', () => {
    vi.stubEnv('T_EMPTY', '');
    for (const name of ['T_NO', 'T_EMPTY', 'constructor'])
      expect(mistakeIn(withNodes(`\${${name}}`))).toMatch(
        `:6: Option "clusters.app.nodes" needs the environment variable ${name}`,
      );
    expect(mistakeIn(withNodes('${T_NO:a}'))).toContain('is not ${NAME} or ${NAME:-default}');
  });
});

describe('no error shows a secret', () => {
  const BODY = `MIGHAgEAhunter${'Ab1/'.repeat(12)}`;

  test.for([
    withNodes('http://u:hunter@h:x'),
    withNodes('redis://u:hunter@h'),
    withNodes('http://u:hunter,2@h:1'),
    withNodes('u:hunter 2@h:1'),
    withNodes('[http://u:a/hunter@h:1]]'),
    withNodes('h:1\n  other: http://u:hunter@h'),
    withNodes('h:1\n  other: u:hunter@h'),
    withListener('dependencies: { db: "postgres://u:hunter@h/db" }'),
    withListener('dependencies: { db: "https://h/health?key=hunter" }'),
    withListener('dependencies: { db: { probe: "postgres://u:hunter@h/db" } }'),
    withCluster('egressProxy: u:hunter@h:x'),
    ...['*hunter', '!hunter', '|hunter', 'hunter: 2'].map((typed) => withCluster(`tls:\n  passphrase: ${typed}`)),
    withCluster(`tls: |\n  -----BEGIN PRIVATE KEY-----\n  ${BODY}`),
    withCluster(`tls:\n  key: |\n    -----BEGIN PRIVATE KEY-----\n  ${BODY}\n  -----END PRIVATE KEY-----`),
    withCluster(`tls:\n  key: ${BODY}`),
  ])('in the file: %#', (content) => {
    expect(mistakeIn(content)).toMatch(/^c\.yaml:\d+: /);
    expect(mistakeIn(content)).not.toContain('hunter');
  });

  test.for([
    [withCluster('timeoutMs: ${T_SECRET}'), 'hunter'],
    [withCluster('maxWaiting: ${T_SECRET}'), '987654321'],
    [withCluster('tls: { key: "${T_SECRET}" }'), 'hunter'],
    [withNodes('${T_SECRET}'), 'a:1,hunter:x'],
    [withNodes('[a:1, "${T_SECRET}"]'), 'hunter"x:y'],
    [`x-a: &a \${T_SECRET}\n${withListener('role: *a')}`, 'hunter'],
    [withListener('routes: [{ cluster: "${T_SECRET}" }]'), 'hunter'],
  ])('from a variable: %#', ([content, value]) => {
    vi.stubEnv('T_SECRET', value);
    expect(mistakeIn(content)).toContain('the value of "${T_SECRET}"');
    expect(mistakeIn(content)).not.toMatch(/hunter|987654321/);
  });
});

describe('limits', () => {
  const multiplied = (first, times) =>
    [
      `x-0: &a0 ${first}`,
      ...Array.from({ length: times }, (_, i) => `x-${i + 1}: &a${i + 1} [${`*a${i},`.repeat(10)}]`),
    ].join('\n');

  test.for([
    ['aliases that multiply values', multiplied('1', 7), 'limit of 250,000 values'],
    ['aliases that multiply text', multiplied('x'.repeat(100_000), 4), 'limit of 32,000,000 characters'],
    ['merges that multiply', multiplied('{}', 7).replace(/\[.*\]/g, '{ <<: $& }'), 'limit of'],
    ['a merge of itself', 'x-a: &a { <<: *a }', 'contains itself'],
    ['an alias in itself', 'x-a: &a [*a]', 'contains itself'],
    ['nothing but brackets', `#\n${'['.repeat(1_000_000)}`, ':2: This is nested more deeply than the limit of 10'],
    ['listeners', `listeners: {${Array.from({ length: 101 }, (_, i) => `l${i}: {}`).join()}}`, 'up to 100 entries'],
  ])('%s', ([, content, words]) => expect(mistakeIn(content)).toContain(words));
});

describe('the schema for editors', () => {
  const read = (name) => JSON.parse(readFileSync(new URL(`../../${name}`, import.meta.url), 'utf8'));
  const schema = read('proxy.schema.json');
  const accepts = new Ajv({ allowUnionTypes: true, code: { optimize: false } }).compile(schema);

  test('is current. If not, run "npm run schema"', () => expect(schema).toEqual(editorSchema()));

  test('is in the package', () => expect(read('package.json').files).toContain('proxy.schema.json'));

  test.for([
    ...Object.values(RESPELLED),
    withCluster('timeoutMs: ${T}\nretry: off\nbreaker: false\nwindows: "${W}"'),
    withListener(
      'features: { f: { routes: /a, hold: off, offWhen: [pressure, { latencyMs: 1s }, { cluster: app }] } }',
    ),
  ])('accepts a good config: %#', (content) => {
    accepts(parse(content, { merge: true }));
    expect(accepts.errors).toBeNull();
  });

  test.for(['listeners', 'listen:', 'criticality', 'timeoutMs', 'nodes', 'probe', 'body', 'level', 'critical-plus'])(
    'rejects a misspelling of %s',
    (word) => expect(accepts(parse(EXAMPLE.replace(word, `z${word}`)))).toBe(false),
  );
});
