import { describe, expect, test } from 'vitest';
import { RecordSet } from '../../src/discovery/dns/record-set.js';
import { seededRandom } from '../../src/sim/random.js';
import { inTurn, together, until } from '../support/wait.mjs';
import { own } from './support/callers.mjs';
import { listenTo } from './support/listening.mjs';
import { hasConsul, startConsul } from './support/servers.mjs';

const upTo = (count) => [...Array(count).keys()];

/** A name with `count` records, of which each answer has at most `limit`, in a random order. */
function nameWith(count, limit = Infinity) {
  const random = seededRandom(count);
  const set = new RecordSet(String);
  const name = { set, records: upTo(count), asked: 0, failsFrom: Infinity };
  async function ask() {
    if (++name.asked >= name.failsFrom) throw new Error('refused');
    const lots = name.records.map((record) => [random(), record]).sort(([a], [b]) => a - b);
    return lots.slice(0, limit).map(([, record]) => record);
  }
  return Object.assign(name, {
    /** Gives the known records after each. */
    refresh: (times = 1) =>
      inTurn(times, async () => (await set.refresh(ask), set.known.map(({ record }) => record).sort((a, b) => a - b))),
  });
}

describe('the records of a name', () => {
  test.for([
    [2, 1],
    [4, 3],
    [12, 3],
    [40, 8],
    [100, 3],
  ])('add up to %i from answers of %i, and none is forgotten', async ([count, limit]) => {
    const name = nameWith(count, limit);
    await name.refresh(30);
    expect(new Set((await name.refresh(200)).map(({ length }) => length))).toEqual(new Set([count]));
    expect(name.asked).toBeLessThanOrEqual(230 * 16);
  });

  test('that come whole cost one question, and lose a record at once', async () => {
    const name = nameWith(5);
    await name.refresh(10);
    expect(name.asked).toBe(11);
    for (const records of [[0, 1, 2, 3], [0, 1, 2, 9], [5, 6, 7, 8], [5], []]) {
      name.records = records;
      expect(await name.refresh()).toEqual([records]);
    }
  });

  test('that come in samples mark a removed one at once, and then lose it', async () => {
    const name = nameWith(12, 3);
    await name.refresh(20);
    name.records = upTo(11);
    await name.refresh();
    expect(name.set.known).toContainEqual({ record: 11, isStale: true });
    expect((await name.refresh(17)).at(-1)).toEqual(upTo(11));
    name.records = upTo(3);
    expect(await name.refresh()).toEqual([upTo(3)]);
  });

  test.for([
    ['whole', Infinity, 11],
    ['in samples', 3, 12],
  ])('that came %s are taken to do so while further questions fail', async ([, limit, left]) => {
    const name = nameWith(12, limit);
    await name.refresh(20);
    name.records = upTo(11);
    name.failsFrom = name.asked + 2;
    expect((await name.refresh())[0]).toHaveLength(left);
  });

  test('outlast 15 failures in a row, and not 16', async () => {
    const { set, refresh } = nameWith(2);
    await refresh();
    const left = upTo(16).map(() => (set.noteFailure(), set.known.length));
    expect(left.slice(-2)).toEqual([2, 0]);
  });

  test('do not grow without limit when none comes twice', async () => {
    const set = new RecordSet(String);
    let last = 0;
    await inTurn(400, () => set.refresh(async () => [++last]));
    expect(set.known).toHaveLength(4096);
  });
});

describe.skipIf(!hasConsul()).concurrent("Consul's DNS", () => {
  test('is added up for addresses and for SRV records, and believed when few are left', async (t) => {
    const consul = await own(t, startConsul());
    const nodes = upTo(5).map((i) => ({ host: `10.1.0.${i + 1}`, port: 81 + i }));
    await together(5, (i) => consul.add('orders', nodes[i]));
    await until(async () => (await consul.instances('orders')).length === 5);
    const [hosts, services] = ['dns://orders.service.consul:81', 'dns+srv://_orders._tcp.service.consul'].map((name) =>
      listenTo(t, `${name}?server=${consul.dnsHost}`),
    );
    const toList = (listed) =>
      Promise.all([
        hosts.toList(listed.map(({ host }) => `${host}:81`)),
        services.toList(listed.map(({ host, port }) => `${host}:${port}`)),
      ]);
    await toList(nodes);
    await together(3, (i) => consul.remove('orders', nodes[i]));
    await toList(nodes.slice(3));
  });
});
