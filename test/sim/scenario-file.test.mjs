import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { builtInNames, loadScenario, parseScenario } from '../../dist/sim/scenario-file.js';

const folder = mkdtempSync(join(tmpdir(), 'weirgate-scenario-'));
afterAll(() => rmSync(folder, { recursive: true }));

function load(contents) {
  const path = join(folder, 'fleet.yaml');
  writeFileSync(path, contents);
  return loadScenario(path);
}

const read = (text) => parseScenario(text, 'fleet.yaml');

const MIN = 'nodes: { count: 2 }\nload: 50%\n';

/** Every key of version 1. Users keep such files, so this one and its meaning must never change. */
const VERSION_1 = `version: 1
description: Café
duration: 1m30s
timeout: 800ms
nodes:
  - count: 2
    workers: 8
    serviceTime: 100ms
    spread: 0.6
    roundTrip: 2ms
    whenFull: share
callers:
  - { count: 2, weight: 3, startAt: 5s }
calls:
  - { weight: 1, cost: 4, answer: normal, criticality: sheddable, idempotent: true }
  - { weight: 1, answer: never }
load:
  - { at: 0s, rate: 50% }
  - { at: 20s, rate: 300/s }
faults:
  - { at: 10s, do: slow, nodes: [2], factor: 5, for: 1s, every: 4s }
  - { at: 30s, do: fail, nodes: all, share: 25%, stagger: 3s }
judge: { from: 5s, to: 1m }
cluster:
  breaker: { openMs: 1000 }
`;
const AS_JSON = JSON.stringify(parse(VERSION_1), null, 2);

describe('version 1', () => {
  test('keeps the meaning of every key', () => {
    const node = { workers: 8, serviceMs: 100, spread: 0.6, roundTripMs: 2, whenFull: 'share' };
    const caller = { weight: 3, startMs: 5000 };
    expect(read(VERSION_1)).toMatchObject({
      name: 'fleet',
      description: 'Café',
      durationMs: 90_000,
      timeoutMs: 800,
      nodes: [node, node],
      callers: [caller, caller],
      calls: [
        { weight: 1, cost: 4, answer: 'normal', criticality: 'sheddable', idempotent: true },
        { weight: 1, answer: 'never' },
      ],
      load: [
        { atMs: 0, perSecond: 40 },
        { atMs: 20_000, perSecond: 300 },
      ],
      faults: [
        { atMs: 10_000, action: 'slow', nodes: [1], amount: 5, staggerMs: 0, forMs: 1000, everyMs: 4000 },
        { atMs: 30_000, action: 'fail', nodes: [0, 1], amount: 0.25, staggerMs: 3000 },
      ],
      judge: { fromMs: 5000, toMs: 60_000 },
      cluster: { breaker: { openMs: 1000 } },
    });
  });

  test('keeps its defaults, and is what a file with no version means', () => {
    expect(read('nodes: {}\nload: 50%')).toMatchObject({
      description: '',
      durationMs: 60_000,
      timeoutMs: 10_000,
      nodes: [{ workers: 4, serviceMs: 40, spread: 0.4, roundTripMs: 0.5, whenFull: 'queue', guard: false }],
      callers: [{ weight: 1, startMs: 0 }],
      calls: [{ weight: 1, cost: 1, answer: 'normal', criticality: 'critical', idempotent: false }],
      load: [{ atMs: 0, perSecond: 50 }],
      faults: [],
      judge: { fromMs: 0, toMs: 60_000 },
      cluster: undefined,
    });
  });

  test('keeps fractions with three decimals', () => {
    const text = 'nodes: { serviceTime: 33.333ms, spread: 1.250 }\ncalls: { cost: 1.125 }\nload: 16.667/s';
    expect(read(text)).toMatchObject({
      nodes: [{ serviceMs: 33.333, spread: 1.25 }],
      calls: [{ cost: 1.125 }],
      load: [{ perSecond: 16.667 }],
    });
  });

  test('a later version is named as the cause, ahead of its unknown keys', () => {
    expect(() => read('regions: 3\nversion: 2')).toThrow('fleet.yaml:2: Option "version" must be 1, the only format');
  });
});

describe('a file as people save it', () => {
  test.for(
    Object.entries({
      'a byte order mark': `\ufeff${VERSION_1}`,
      CRLF: VERSION_1.replaceAll('\n', '\r\n'),
      CR: VERSION_1.replaceAll('\n', '\r'),
      'UTF-16': Buffer.from(`\ufeff${VERSION_1}`, 'utf16le'),
      'big-endian UTF-16': Buffer.from(`\ufeff${VERSION_1}`, 'utf16le').swap16(),
      'a comment in the Windows code page': Buffer.concat([Buffer.from('# Café\n', 'latin1'), Buffer.from(VERSION_1)]),
      'an escape': VERSION_1.replace('Café', '"Caf\\u00e9"'),
      comments: `# Ours\n---\n${VERSION_1.replaceAll('\n', ' # why\n')}`,
      'no-break spaces': VERSION_1.replaceAll(' ', '\u00a0'),
      'quoted numbers': VERSION_1.replace(/: ([\d.]+)(?=[,\n]| })/g, ': "$1"'),
      'words in capitals': VERSION_1.replace('do: slow', 'do: SLOW').replace('nodes: all', 'nodes: All'),
      'yes for true': VERSION_1.replace('true', 'yes'),
      'a duration for milliseconds': VERSION_1.replace('openMs: 1000', 'openMs: 1s'),
      'a key with no value': VERSION_1.replace('cluster:', 'cluster:\n  maxWaiting:'),
      JSON: AS_JSON,
      'JSON on one line': JSON.stringify(parse(VERSION_1)),
      'JSON with tabs, comments and trailing commas': `// Ours\n${AS_JSON.replaceAll('  ', '\t')
        .replaceAll(',\n', ', // why: "x\n')
        .replace(/\n}$/, ', /* a\nb */\n}')}`,
    }),
  )('reads the same with %s', ([, contents]) => {
    expect(contents).not.toEqual(VERSION_1);
    expect(load(contents)).toEqual(read(VERSION_1));
  });

  test.for([
    ['UTF-16 with no mark', Buffer.from(VERSION_1, 'utf16le'), /:1: This is not text.* with a byte order mark$/],
    ['a value in the Windows code page', Buffer.from(VERSION_1, 'latin1'), /:2: .* Save the file in UTF-8/],
    ['a Markdown fence', `\`\`\`yaml\n${VERSION_1}\`\`\`\n`, /:1: .* Remove the lines of backticks/],
    ['JSON in a Markdown fence', `\`\`\`json\n${AS_JSON}\n\`\`\`\n`, /:1: .* Remove the lines of backticks/],
  ])('%s is refused with the cause', ([, contents, message]) => {
    expect(() => load(contents)).toThrow(message);
  });

  test('one entry may stand where a list may', () => {
    const file = (list) =>
      JSON.stringify({
        nodes: list({ count: 2 }),
        callers: list({ count: 3 }),
        calls: list({ cost: 2 }),
        load: list({ at: '1s', rate: '5/s' }),
        faults: list({ at: '2s', do: 'kill', nodes: list(2) }),
      });
    expect(read(file((entry) => entry))).toEqual(read(file((entry) => [entry])));
  });

  test("aliases and merges are spelled out, and a map's own keys win", () => {
    const { nodes } = read(
      `load: 1/s\nnodes:\n- &a { workers: 7, spread: 1 }\n- { spread: 2, <<: *a }\n${'- *a\n'.repeat(500)}`,
    );
    expect(nodes.map(({ workers }) => workers)).toEqual(Array(502).fill(7));
    expect(nodes.slice(0, 3).map(({ spread }) => spread)).toEqual([1, 2, 1]);
  });

  test.for(['1.10', 'true', '0', 'see http://wiki/x /* y */'])('the description %s stays as typed', (text) => {
    expect(read(`${MIN}description: ${text}`).description).toBe(text);
    expect(read(JSON.stringify({ ...parse(MIN), description: text })).description).toBe(text);
  });
});

describe('a mistake', () => {
  test.for([
    ['workers: 8', 'workers: 0', 7, '"nodes[0].workers" must be a whole number from 1 to 100000, but is 0'],
    ['workers: 8', 'wrokers: 8', 7, 'is unknown. Did you mean "workers"? The options here are count, workers'],
    ['workers: 8', 'count: 8', 7, 'The key "count" is already set on line 6'],
    ['workers: 8', '__proto__: { workers: 8 }', 7, '"nodes[0].__proto__" is unknown'],
    ['workers: 8', 'workers: *many', 7, 'The alias "many" has no anchor before it'],
    ['workers: 8', '<<: 8', 7, '"<<" must be a map, or a list of maps'],
    ['    workers', '\tworkers', 7, 'Tabs are not allowed as indentation. The line is "workers: 8"'],
    ['Café', 'Orders: a sale', 2, 'quote text that has a colon. The line is "description: Orders: a sale"'],
    ['800ms', '800', 4, '"timeout" must be a duration with its unit, such as 500ms or 1m30s, from 1ms to 7d'],
    ['0.6', '0,6', 9, '"nodes[0].spread" must be a number from 0 to 3, but is "0,6"'],
    ['workers: 8', 'workers: 1.000', 7, 'but is "1.000". A point before three digits could separate thousands'],
    ['workers: 8', 'workers: 016', 7, 'but is "016". A zero in front could mean octal'],
    ['800ms', '1.234ms', 4, 'could separate thousands'],
    ['100ms', '1.200ms', 8, 'could separate thousands'],
    ['weight: 3', 'weight: 3.000', 13, 'could separate thousands'],
    ['300/s', '2.500/s', 19, 'could separate thousands'],
    ['300/s', '2,500/s', 19, 'Inside { }, a comma ends a value'],
    ['whenFull: share', 'whenFull: drop', 11, '"nodes[0].whenFull" must be one of queue, share, cliff'],
    ['startAt: 5s', 'startAt: 5m', 13, `"callers[0].startAt" must lie within the scenario's duration, which is 90s`],
    ['answer: normal', 'answer: error', 14, '"calls" must hold a kind of call whose answer is normal'],
    ['300/s', '0.7', 19, `"load[1].rate" must be a share of the fleet's capacity, such as 70%, or calls a second`],
    ['at: 20s', 'at: 0s', 19, '"load[1].at" must be after 0s'],
    ['[2]', '[3]', 21, '"faults[0].nodes" must name nodes from 1 to 2, or be all'],
    ['factor: 5, ', '', 21, '"faults[0].factor" is required by "do: slow", and must be a number from 0.001 to 1000'],
    ['every: 4s', 'every: 1s', 21, '"faults[0].every" must be longer than "for", which is 1s'],
    ['do: fail, ', '', 22, '"faults[1].do" is required, and must be one of kill, start'],
    ['do: fail', 'do: kill', 22, '"faults[1].share" goes only with "do: fail"'],
    ['from: 5s', 'from: 1m', 23, '"judge.from" must be before 60s'],
    ['{ from: 5s, to: 1m }', '5s', 23, '"judge" must be a map of keys (from, to), but is "5s"'],
    ['{ from: 5s, to: 1m }', '!!set { from }', 23, 'Unresolved tag'],
    ['openMs: 1000', 'openMs: 1000, maxOpenMs: 5', 25, '"cluster.breaker.maxOpenMs" must be at least openMs (1000)'],
    ['breaker: { openMs: 1000 }', 'timeoutMs: 5', 25, 'set "timeout" at the top level'],
    ['cluster:', '---\ncluster:', 24, 'A file holds one scenario, and a second begins here'],
  ])('%j changed to %j is found on line %d', ([right, wrong, line, message]) => {
    const attempt = () => read(VERSION_1.replace(right, wrong).replaceAll('\n', '\r\n'));
    expect(attempt).toThrow(`fleet.yaml:${line}: `);
    expect(attempt).toThrow(message);
  });

  test.for([
    ['', 'fleet.yaml:1: A scenario is a map of keys'],
    ['# Ours\nload: 5%', 'fleet.yaml:2: Option "nodes" is required, and must be a map of keys (count, workers'],
    [`${MIN}faults:\n  at: 1s\n  do: kill\n  nodes: 3`, 'fleet.yaml:6: Option "faults[0].nodes"'],
    ['/* a\nb */ {\n"load": "5%",\n"nodes": {"count": -1}}', 'fleet.yaml:4: Option "nodes.count"'],
    ['PK\x03\x04\0\0', 'fleet.yaml:1: This is not text'],
    ['nodes: {}', 'Option "load" is required without users, batches or arrivals'],
    ['load: 5%\nnodes: { serviceTime: 0ms }', ':2: Option "nodes[0].serviceTime" and "cpuTime" must add up to'],
    [`${MIN}calls: { pool: db }`, ':3: Option "calls[0].pool" must be among the "pools" of every node'],
    [`${MIN}calls: { route: a1 }`, ':3: Option "calls.route" must be a name of up to 24 letters'],
    [`${MIN}calls: { leaveAfter: 10s }`, ':3: Option "calls[0].leaveAfter" must be shorter than the timeout'],
    [`${MIN}batches: { at: 1m, count: 5 }`, ':3: Option "batches[0].at" must lie within'],
    [`${MIN}faults: { at: 1s, do: pause }`, ':3: Option "faults[0].for" is required by "do: pause"'],
    [`${MIN}faults: { at: 1s, do: pause, for: 1s, nodes: 1 }`, 'does not go with "do: pause", which strikes callers'],
    [`${MIN}faults: { at: 1s, do: pause, for: 1s, callers: 2 }`, 'must name callers from 1 to 1, or be all'],
    [`${MIN}faults: { at: 1s, do: fail, route: reads }`, 'must be the "route" of a kind of call'],
    [`${MIN}faults: { at: 1s, do: kill, route: reads }`, '"faults[0].route" goes only with "do: fail"'],
  ])('in %j is located', ([text, message]) => {
    expect(() => read(text)).toThrow(message);
  });
});

describe('what is too large is refused with the limit', () => {
  const bomb = Array.from(
    { length: 9 },
    (_, i) =>
      `k${i}: &k${i} [${Array(50)
        .fill(i ? `*k${i - 1}` : 1)
        .join()}]`,
  );

  test.for([
    ['an alias bomb', bomb.join('\n'), 'the limit of 250,000 values'],
    ['an alias in itself', 'nodes: &a [*a]', 'the limit of 10 levels'],
    ['nesting', `nodes: ${'['.repeat(5000)}${']'.repeat(5000)}`, 'the limit of 10 levels'],
    ['bytes', `${MIN}#${'x'.repeat(1024 * 1024)}`, 'larger than the limit of 1 MiB'],
    ['nodes', 'load: 1/s\nnodes: [{count: 2000}, {}]', ':2: Option "nodes" adds up to 2001, and the limit is 2000'],
    ['pairs', 'load: 1/s\nnodes: {count: 2000}\ncallers: 126', '252,000 callers times nodes, and the limit is 250,000'],
    ['time', 'load: 1/s\nnodes: {count: 200}\nduration: 7d', 'times nodes, and the limit is 100,000,000'],
    ['calls', 'nodes: {}\nload: 1000/s\nduration: 2d', '172,800,000 calls, and the limit is 100,000,000'],
    ['calls at once', 'nodes: {}\nload: 200000/s', 'calls within one timeout, and the limit is 1,000,000'],
    ['users', `${MIN}users: { count: 2000 }`, 'calls if each is refused at once, and the limit is 100,000,000'],
    ['batches', `${MIN}batches: { at: 0s, count: 1000000 }`, 'open at once, and the limit is 1,000,000'],
    ['faults', `${MIN}duration: 1h\nfaults: {at: 0s, do: kill, every: 1ms}`, 'nodes, and the limit is 1,000,000'],
  ])('%s', ([, text, message]) => {
    expect(() => load(text)).toThrow(message);
  });
});

test('every built-in scenario loads under its name, and says what it is', () => {
  expect(builtInNames()).toContain('surge');
  for (const name of builtInNames())
    expect(loadScenario(name)).toMatchObject({ name, description: expect.stringMatching(/\w\.$/) });
});
