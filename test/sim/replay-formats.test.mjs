import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { describe, test } from 'vitest';
import { readLog } from '../../src/sim/replay/log/read.js';
import { Trace } from '../../src/sim/replay/trace.js';
import { folderWith } from '../proxy/support/process.mjs';

const read = (context, content, service) =>
  readLog(join(folderWith(context, { log: content }), 'log'), () => {}, service);

/** Each request as its arrival, route, fate and duration. One in a whole second is put at its start. */
async function requestsIn(context, content, unit) {
  const trace = new Trace(await read(context, content), unit, () => 0, []);
  return Array.from(trace.arrivalsMs, (atMs, i) => [
    Math.round(atMs),
    trace.log.routeNames[trace.routeOf(i)],
    trace.fateOf(i),
    Math.round(trace.durationMsOf(i)),
  ]);
}

const THREE = [
  [0, 'GET /orders/:id', 'served', 1000],
  [2000, 'POST /pay', 'failed', 2000],
  [3000, 'GET /orders/:id', 'refused', 0],
];
const clf = (second, request, status, more = '') =>
  `10.0.0.1 - - [01/Mar/2026:12:00:0${second} +0100] "${request} HTTP/1.1" ${status} 12${more}`;
const AGENT = ' "-" "Mozilla/5.0 (X11) \\"7.5\\" 1.0"';
const envoy = (second, request, status, ms) =>
  `[2026-03-01T12:00:0${second}.000Z] "${request} HTTP/2" ${status} - 0 12 ${ms} 3 "-" "curl" "id" "shop" "10.0.0.7:80"`;
const ours = (second, route, status, outcome, durationMs) =>
  JSON.stringify({ time: `2026-03-01T12:00:0${second}.000Z`, route, status, outcome, waitMs: 0, durationMs });

const FORMATS = {
  // It logs a request as it ends.
  nginx: [
    clf(1, 'GET /orders/7?key=1.5', 200, `${AGENT} 1.000`),
    clf(3, 'GET /orders/8', 503, `${AGENT} 0.000`),
    clf(4, 'POST /pay', 500, `${AGENT} rt=2.000 urt="0.500"`),
  ],
  Apache: [
    clf(0, 'GET /orders/7', 404, `${AGENT} 1000000`),
    clf(3, 'GET /orders/8', 503, ' 12'),
    clf(2, 'POST http://shop/pay', 500, `${AGENT} 2000000`),
  ],
  Envoy: [envoy(0, 'GET /orders/7', 200, 1000), envoy(2, 'POST /pay', 500, 2000), envoy(3, 'GET /orders/8', 503, 0)],
  weirgate: [
    ours(0, 'GET /orders/:id', 200, 'success', 1000),
    `2026-03-01T12:00:04Z stdout F ${ours(2, 'POST /pay', 500, 'failure', 2000)}`,
    ours(3, 'GET /orders/:id', 200, 'refused', 0),
  ],
  CSV: [
    'time,duration_ms,route,status',
    '2026-03-01 12:00:00,1000,/orders/7,200',
    '2026-03-01 12:00:02,2000,POST /pay,500',
    '2026-03-01 12:00:03,0,/orders/8,503',
  ],
  'a spreadsheet': [
    'Requests in March;;;;',
    '',
    'Status;Method;Path;Latency (s);Timestamp',
    '200;get;/orders/7;1,0;01.03.2026 12:00:00,5',
    '500;post;"/pay";2;01.03.2026 12:00:02,5',
    ';;;;',
    '503;get;/orders/8;0;01.03.2026 12:00:03,5',
  ],
};

const SAVED = {
  plainly: (lines) => `${lines.join('\n')}\n`,
  'on Windows': (lines) => `\ufeff${lines.join('\r\n')}`,
  'in UTF-16': (lines) => Buffer.from(`\ufeff${lines.join('\r\n')}`, 'utf16le'),
  'in two gzipped parts': ([first, ...rest]) => Buffer.concat([gzipSync(`${first}\n`), gzipSync(rest.join('\n'))]),
};

describe.for(Object.keys(FORMATS))('a log of %s', (format) => {
  test.for(Object.keys(SAVED))('is read when saved %s', async (way, t) => {
    t.expect(await requestsIn(t, SAVED[way](FORMATS[format]))).toEqual(THREE);
  });
});

test.for([
  ['time,duration_ms\n1772366400,5\n1772366401.5,6', 1500],
  ['timestamp,latency\n1772366400000,5ms\n1772366401500,0.006s', 1500],
  ['time_ms\tduration_us\n0\t5000\n1500\t6000', 1500],
  ['date,time,duration_ms\n2026-03-01,11:59:59 PM,5\n2026-03-02,12:00:01 AM,6', 2000],
  ['time,duration_ms\n2026-03-29T01:59:59+01:00,5\n2026-03-29T03:00:01+02:00,6', 2000],
  ['0.0,5ms\n1.5,6ms', 1500],
  ['date,timestamp,duration_ms\n2026-03-01,12:00:00,5\n2026-03-02,12:00:01,6', 86_401_000],
  ['day,time,duration_ms\n2026-03-01,12:00:00,5\n2026-03-02,12:00:01,6', 86_401_000],
  ['time,timestamp,latency_ms\n0.3,2026-03-01T12:00:00Z,5\n0.1,2026-03-01T12:00:02Z,6', 2000],
  ['time,duration_ms\n23:59:59,5\n00:00:01,6', 2000],
  ['time_s,duration_ms\n46082.5,５\n46084,6', 1500],
])('the table %j is read', async ([text, gapMs], t) => {
  t.expect(await requestsIn(t, text)).toEqual([
    [0, '*', 'served', 5],
    [gapMs, '*', 'served', 6],
  ]);
});

test('a status has other names too, and a table with none says so', async (t) => {
  const [named, none] = await Promise.all(
    ['http_status', 'size'].map((name) => read(t, `time_s,duration_ms,${name}\n0,5,500`)),
  );
  t.expect([named.log.fateOf(0), named.assumed]).toEqual(['failed', []]);
  t.expect(none.assumed).toEqual([t.expect.stringContaining('every request counts as served')]);
});

test('whole seconds are spread also beside a format that has fractions', async (t) => {
  const lines = [
    clf(0, 'GET /', 200),
    ...['.500', '.750', '.000'].map((part) => envoy(2, 'GET /', 200, 1).replace('.000', part)),
  ];
  const trace = new Trace(await read(t, lines.join('\n').replace('+0100', '+0000')), undefined, () => 0.25, []);
  t.expect([...trace.arrivalsMs]).toEqual([0, 1750, 2250, 2500]);
});

describe('a log of several services', () => {
  const line = (name, cluster) => JSON.stringify({ ...JSON.parse(FORMATS.weirgate[0]), name, cluster });
  const istio = (cluster) => `${FORMATS.Envoy[0]} ${cluster} 10.0.0.7:80`;
  const SIDECAR = [line('in', 'app'), line('out', 'stock'), line('in'), line('out', 'stock'), line('in', 'app')].join(
    '\n',
  );

  test.for([
    [SIDECAR, undefined, '2 services. Choose one with --service: "app" (3 requests), "stock" (2 requests)'],
    [SIDECAR, 'shop', 'has no service "shop". It names "app"'],
    [
      ['inbound|80||', 'outbound|80||stock'].map(istio).join('\n'),
      undefined,
      '"inbound|80||" (1 request), "outbound|80||stock"',
    ],
  ])('lists them, case %#', async ([content, service, message], t) => {
    await t.expect(read(t, content, service)).rejects.toThrow(message);
  });

  test('gives the one that is chosen, with what its listener turned down', async (t) => {
    t.expect((await read(t, SIDECAR, 'app')).log).toHaveLength(3);
  });

  test('is not one whose first request reached no cluster', async (t) => {
    t.expect((await read(t, `${line('in')}\n${line('in', 'app')}`)).log).toHaveLength(2);
  });
});

test.for(['"3.52"', '517 10240', '1772366400.235'])('%s after the user agent is no duration', async (more, t) => {
  t.expect((await requestsIn(t, clf(0, 'GET /', 200, `${AGENT} ${more}`)))[0][3]).toBeNaN();
});

test('a node works on one of our own requests from its last attempt to the end of its body', async (t) => {
  const attempts = [
    { startMs: 0, durationMs: 1 },
    { startMs: 30, durationMs: 5 },
  ];
  const reading = await read(t, JSON.stringify({ ...JSON.parse(FORMATS.weirgate[0]), attempts }));
  const trace = new Trace(reading, undefined, Math.random, []);
  t.expect([trace.reachedNodeAt(0), trace.atNodeMsOf(0)]).toEqual([30, 970]);
});

test('a duration with no unit takes the one that is given', async (t) => {
  t.expect((await requestsIn(t, 'time,duration\n0,2', 's'))[0][3]).toBe(2000);
  t.expect((await requestsIn(t, clf(0, 'GET /', 200, ' 250'), 'ms'))[0][3]).toBe(250);
});

test('lines that cannot be read are counted, and the first is shown without its secrets or escapes', async (t) => {
  const { log, unreadable } = await read(
    t,
    [FORMATS.nginx[0], '', '\x1b[2J http://me:pw@h/a?token=1 Bearer x.y b', '{}', FORMATS.Envoy[0]].join('\n'),
  );
  t.expect([log.length, unreadable]).toEqual([
    2,
    { count: 2, line: 3, text: '\\u001b[2J http://...@h/a?... Bearer ... b' },
  ]);
});

test('nor is a field shown whose name suggests a secret', async (t) => {
  const { unreadable } = await read(t, `{"cookie":"sid=a; b=c","x-api-key": "d","size":1}\n${FORMATS.nginx[0]}`);
  t.expect(unreadable.text).not.toMatch(/sid|b=c|"d"/);
  t.expect(unreadable.text).toContain('"size":1');
});

test('a line without end is passed over', async (t) => {
  const { log, unreadable } = await read(t, `${FORMATS.nginx[0]}\n${'x'.repeat(5e6)}\n${FORMATS.nginx[1]}`);
  t.expect([log.length, unreadable.count]).toEqual([2, 1]);
});

test.for([
  ['', 'has no requests'],
  ['time,duration_ms\n', 'has no requests'],
  ['Mar 1 12:00:00 kernel: hello', /no line that can be read\. It must be .* Line 1 is: Mar 1/],
  [Buffer.from('PK\x03\x04\0a\0b'), 'is not text'],
  [gzipSync(FORMATS.nginx.join('\n')).subarray(0, 60), 'damaged or cut short'],
  ['time,duration_ms\n0,"1,500"', ':2: "1,500" could be read in two ways'],
  ['time,duration_ms\n0,1,5', ':2: This row has 3 cells'],
  ['time,duration_ms,code\n0,5,0', '"0" is no HTTP status'],
  ['time,duration_ms\n0,5\ntime,duration_ms\n1,5\ntime,duration_s\n2,5', ':5: These headings differ'],
  ['time,duration_ms\n03:00:00,9\n18:00:00,8\n23:00:00,7', ':4: The times have no dates and are out of order'],
  ['time,duration_ms\n1.77237E+12,5', 'has lost digits'],
  ['time,duration_ms\n46082.5,5', "a spreadsheet's days"],
  [
    'time,duration_ms\n01/02/2026 23:59:59,5\n01/03/2026 00:00:01,5',
    ':3: In "01/03/2026 00:00:01", the day or the month',
  ],
])('the file %j gets a message that names the cause', async ([content, message], t) => {
  await t.expect(read(t, content)).rejects.toThrow(message);
});
