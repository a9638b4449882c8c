// The parsers that we wrote, on text that people mistype and on text that another machine chose.
import { validateHeaderValue } from 'node:http';

import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { readAddress } from '../src/config/address.js';
import { formatDuration, parseDurationMs } from '../src/config/duration.js';
import { ENDPOINT_RULE, formatEndpoint } from '../src/config/endpoint.js';
import { OptionError } from '../src/config/options.js';
import { decodePath, matcherOf, ROUTES_RULE } from '../src/config/routes.js';
import { readLocation } from '../src/discovery/location.js';
import { openNodeSource, openRegistrar, openStore, requireNoMistypedSource } from '../src/discovery/targets.js';
import { keyOf, readSwitch, recordText } from '../src/discovery/switches/record.js';
import * as wire from '../src/transport/wire.js';
import { SEARCH } from './support/search.mjs';

const PATH = ['option'];
const SECRET = 'hunter2';
const SIGNS = [
  ...':/@?#&=%,;.+-_*[]\\ \t\n\0é'.split(''),
  '🛒',
  '\ud800',
  '://',
  '%2F',
  '%zz',
  '..',
  '0',
  '65536',
  '9'.repeat(400),
];

const holds = (...parts) =>
  fc.assert(
    fc.property(...parts.slice(0, -1), (...values) => void parts.at(-1)(...values)),
    SEARCH,
  );
const joined = (...parts) => fc.tuple(...parts).map((texts) => texts.join(''));
const among = fc.constantFrom;
const maybe = (text) => fc.option(text, { nil: '', freq: 2 });
const anyText = fc.string({
  unit: fc.oneof(among(...SIGNS.filter((sign) => sign.isWellFormed())), among('a', 'b', 'X', 'Y', '1', '9')),
  minLength: 1,
});
const port = fc.integer({ min: 1, max: 65_535 });
const host = fc.oneof(
  among('orders', 'a-1.shop_eu.example', '[::1]', '[2001:db8::7]'),
  fc.array(fc.nat(255), { minLength: 4, maxLength: 4 }).map((bytes) => bytes.join('.')),
);

/** Good text with a few slips in it gets much further into a parser than noise does. */
function mistyped(good) {
  const slip = fc.record({ at: fc.nat(200), cut: fc.nat(2), put: among('', ...SIGNS) });
  return fc.tuple(good, fc.array(slip, { minLength: 1, maxLength: 3 })).map(([first, slips]) =>
    slips.reduce((text, { at, cut, put }) => {
      const index = at % (text.length + 1);
      return text.slice(0, index) + put + text.slice(index + cut);
    }, first),
  );
}

/** What `read` gives, or `undefined` once its error has proved to be short, ours, and about the option. */
function unlessRefused(read) {
  try {
    return read();
  } catch (error) {
    if (!(error instanceof OptionError)) throw error;
    expect(error.message).toMatch(/^Option "option" .{10,400}$/);
    return undefined;
  }
}

function messageFrom(read) {
  try {
    read();
    return '';
  } catch (error) {
    return error.message;
  }
}

describe('a duration', () => {
  const UNIT_MS = { d: 86_400_000, hours: 3_600_000, m: 60_000, SEC: 1000, ms: 1 };
  const parts = fc
    .subarray(Object.keys(UNIT_MS), { minLength: 1 })
    .chain((units) => fc.tuple(...units.map((unit) => fc.tuple(fc.nat(999), among('', ' '), among(unit)))));
  const typed = parts.map((each) => each.flat().join(''));

  test('is the sum of its parts, in falling order only', () => {
    holds(parts, (each) => {
      const totalMs = each.reduce((sum, [count, , unit]) => sum + count * UNIT_MS[unit], 0);
      expect(parseDurationMs(each.flat().join(''))).toBe(totalMs);
      if (each.length > 1) expect(parseDurationMs(each.toReversed().flat().join(''))).toBeUndefined();
    });
  });

  test('is refused, or can be shown and read again', () => {
    holds(mistyped(typed), (text) => {
      const ms = parseDurationMs(text);
      if (ms === undefined) return;
      expect(ms).toBeGreaterThanOrEqual(0);
      expect(ms).toBeLessThanOrEqual(Number.MAX_SAFE_INTEGER);
      expect(parseDurationMs(formatDuration(ms))).toBeCloseTo(ms, 0);
    });
  });
});

describe('an address', () => {
  const typed = joined(
    among('', 'http://', 'HTTPS://', 'redis://'),
    maybe(among('ann:p%40ss@')),
    host,
    maybe(port.map((each) => `:${each}`)),
    among('', '/', '/v1/orders/'),
  );

  test('gives back the parts that it was made of', () => {
    holds(fc.boolean(), anyText, host, port, (isTls, password, name, number) => {
      const text = `${isTls ? 'https' : 'http'}://ann:${encodeURIComponent(password)}@${name}:${number}/v1/`;
      expect(readAddress(text, PATH).http).toMatchObject({
        isTls,
        credentials: `ann:${password}`,
        hostname: name.replace(/[[\]]/g, ''),
        port: number,
        basePath: '/v1',
      });
    });
  });

  // The admin's controls find a node by the id that a snapshot shows.
  test('is refused clearly, or has an id that names the same node', () => {
    holds(mistyped(typed), (text) => {
      const address = unlessRefused(() => readAddress(text, PATH));
      if (address === undefined) return;
      expect(readAddress(address.id, PATH).id).toBe(address.id);
      if (address.http !== undefined) expect(address.http.port).toSatisfy((each) => each >= 1 && each <= 65_535);
    });
  });

  test('shows its password in no id and no error, whatever signs that holds', () => {
    holds(among('', 'http://', 'redis://'), maybe(anyText), maybe(anyText), host, (scheme, before, after, name) => {
      const read = () => readAddress(`${scheme}ann:${before}${SECRET}${after}@${name}:80`, PATH);
      expect(messageFrom(read) || read().id).not.toContain(SECRET);
    });
  });
});

describe('an address to listen on', () => {
  const typed = joined(among('', 'http://'), host, among(':'), port);

  test('is shown as it was typed', () => {
    holds(host, port, (name, number) => {
      expect(formatEndpoint(ENDPOINT_RULE.read(`${name}:${number}`, PATH))).toBe(`${name}:${number}`);
    });
  });

  test.for(['[1]:80', '[db]:80', '[1:2]:80', '[127.0.0.1]:80'])('%s is refused, since it is not IPv6', (text) => {
    expect(() => ENDPOINT_RULE.read(text, PATH)).toThrow('must be a port or host:port');
  });

  test('is refused clearly, or is a host and a port that read back the same', () => {
    holds(mistyped(typed), (text) => {
      const endpoint = unlessRefused(() => ENDPOINT_RULE.read(text, PATH));
      if (endpoint === undefined) return;
      expect(endpoint.port).toSatisfy((each) => Number.isInteger(each) && each >= 0 && each <= 65_535);
      expect(ENDPOINT_RULE.read(formatEndpoint(endpoint), PATH)).toEqual(endpoint);
    });
  });
});

// Opening one connects to nothing.
describe("a registry's spelling", () => {
  const typed = among(
    'etcd://ann:pass@127.0.0.1:2379,[::1]:2379/services/orders/',
    'consul+https://127.0.0.1:8501/orders?token=abc&scheme=https',
    'k8s://shop/orders:http?scheme=https',
    'dns://orders.example:8080',
    'dns+srv://_http._tcp.orders.example',
    'file:///etc/nodes.yaml',
  );

  test('gives back the parts that it was made of', () => {
    holds(anyText, anyText, anyText, host, (password, key, token, server) => {
      const [user, prefix, value] = [`ann:${password}`, key, token].map(encodeURIComponent);
      expect(readLocation(`etcd+https://${user}@${server}/${prefix}?token=${value}`, PATH)).toMatchObject({
        kind: 'etcd',
        isTls: true,
        credentials: `ann:${password}`,
        authority: server,
        path: `/${key}`,
        settings: { token },
      });
    });
  });

  test('is refused clearly, or opens', () => {
    holds(mistyped(typed), among(openNodeSource, openRegistrar, openStore), (text, open) => {
      const opened = unlessRefused(() => open(text, PATH));
      if (opened !== undefined) expect(opened.name).toMatch(/^[a-z\d+]+:\/\//);
    });
  });

  test('shows its password or token in no name and no error, whatever signs that holds', () => {
    const forms = among('etcd://ann:$@127.0.0.1:2379/orders/', 'consul://127.0.0.1:8500/orders?token=$');
    holds(forms, maybe(anyText), maybe(anyText), (form, before, after) => {
      const open = () => openNodeSource(form.split('$').join(before + SECRET + after), PATH);
      expect(messageFrom(open) || open().name).not.toContain(SECRET);
    });
  });
});

describe('on the wire', () => {
  const parameters = maybe(joined(among(';', ' ; '), anyText));

  test('a timeout is read whatever follows a semicolon', () => {
    holds(fc.nat(), parameters, (ms, rest) => expect(wire.readMs(` ${ms}${rest}`)).toBe(ms));
  });

  test('a timeout is ignored, or is a finite time', () => {
    holds(mistyped(fc.nat().map(String)), (value) => {
      expect(wire.readMs(value) ?? 0).toSatisfy((ms) => ms >= 0 && ms < Infinity);
    });
  });

  // It may be endless. As any delay that passes the call's deadline, that rules out another attempt on the node.
  test('a Retry-After is ignored, or is a delay', () => {
    const date = among('Wed, 21 Oct 2026 07:28:00 GMT', 'Wed, 21 Oct 2026 07:28:30 GMT');
    holds(mistyped(fc.oneof(fc.nat().map(String), date)), fc.oneof(date, mistyped(date)), (value, now) => {
      expect(wire.readRetryAfterMs(value, now) ?? 0).toBeGreaterThanOrEqual(0);
    });
  });

  test("a refusal or a notice is believed only beside the attempt's own token", () => {
    const token = 'h3Xq-7';
    holds(mistyped(among(token)), parameters, (other, rest) => {
      const fields = { [wire.REFUSED]: `Tripped${rest}`, [wire.STATE]: `DRAINING${rest}` };
      const beside = (echoed) => wire.believedIn((name) => (name === wire.ATTEMPT ? echoed : fields[name]), token);
      expect(beside(token + rest)).toEqual({ refusal: 'tripped', notice: 'draining' });
      if (!/^\s*h3Xq-7\s*(;|$)/.test(other)) expect(beside(other)).toEqual({ refusal: undefined, notice: undefined });
    });
  });

  test("any service's name, and any token that is echoed, makes a valid header", () => {
    holds(mistyped(anyText), (text) => {
      const name = wire.serviceOnWire(text);
      validateHeaderValue(wire.SERVICE, name);
      expect(decodeURIComponent(wire.bareValue(name))).toBe(text.toWellFormed());
      if (wire.isToken(text)) validateHeaderValue(wire.ATTEMPT, text);
    });
  });
});

describe('a switch record', () => {
  const switches = fc.record({
    name: anyText,
    service: fc.option(anyText, { nil: undefined }),
    hold: among('on', 'off'),
    until: fc.oneof(fc.integer({ min: 0, max: Date.UTC(9999, 11, 31) }), among(Infinity)),
  });

  test('reads back as it was written, under a key that a ConfigMap allows', () => {
    holds(switches, (each) => {
      expect(keyOf(each)).toMatch(/^[\w-]+(\.[\w-]+)?$/);
      expect(readSwitch(keyOf(each), recordText(each))).toEqual(each);
    });
  });

  test('is refused clearly, or has the one key of its switch and a time', () => {
    const [key, text] = [switches.map(keyOf), switches.map(recordText)];
    const entries = fc.oneof(fc.tuple(mistyped(key), text), fc.tuple(key, mistyped(text)), fc.tuple(key, fc.json()));
    holds(entries, (entry) => {
      const message = messageFrom(() => readSwitch(...entry));
      if (message !== '') return expect(message).toMatch(/^The switch .{10,700}$/);
      const read = readSwitch(...entry);
      expect(keyOf(read)).toBe(entry[0]);
      expect(['on', 'off']).toContain(read.hold);
      expect(read.until).not.toBeNaN();
    });
  });
});

describe('a long run of the same signs', () => {
  const LENGTH = 40_000;
  /** Of processor time, which a busy machine does not stretch. A pattern that scans the run from each sign takes seconds. */
  const MAX_MS = 250;
  const matches = matcherOf(['/orders/:id/pay', '/*/admin/*']);
  const RUNS = ['1', 'a', ' ', '1s', ',a', '?a', '&a', '%2f', '://', ...'/:,?@.%=+#_'.split('')];

  test.for([
    ['a duration', [''], parseDurationMs],
    ['an address', ['', 'http://a/'], (text) => readAddress(text, PATH)],
    ['an address to listen on', ['', 'http://'], (text) => ENDPOINT_RULE.read(text, PATH)],
    ['a spelling', ['', 'etcd://', 'etcd://a/'], (text) => openNodeSource(text, PATH)],
    ['a mistyped spelling', ['', 'etcd:'], (text) => requireNoMistypedSource(text, PATH)],
    ['a route', ['', '/'], (text) => ROUTES_RULE.read(text, PATH)],
    ["a request's path", ['/'], (text) => matches({ method: 'GET', path: decodePath(text) })],
    ['a header', [''], (text) => [wire.readMs(text), wire.readRetryAfterMs(text, undefined)]],
    ["a switch's key", [''], (text) => readSwitch(text, '{}')],
  ])('in %s does not stall the process', ([, starts, read]) => {
    for (const start of starts) {
      for (const run of RUNS) {
        const text = `${start}${run.repeat(LENGTH / run.length)}!`;
        const before = process.cpuUsage();
        messageFrom(() => read(text));
        expect(process.cpuUsage(before).user / 1000, `${start}${run}${run}...`).toBeLessThan(MAX_MS);
      }
    }
  });
});
