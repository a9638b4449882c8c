// Traffic that one node can serve in time. `play(call, random)` resolves to whether each call was served.
import { setTimeout as sleep } from 'node:timers/promises';

const times = (count, make) => Array.from({ length: count }, make);
const around = (ms, random) => Math.round(ms * (0.5 + random()));

/** Poisson arrivals that do not wait for answers. All are drawn at once, so that timing cannot change them. */
function arrivals(random, { perSecond, fromMs = 0, toMs }, makeCall) {
  const calls = [];
  for (let atMs = fromMs; atMs < toMs; atMs -= (Math.log(1 - random()) * 1000) / perSecond)
    calls.push(sleep(atMs).then(makeCall()));
  return calls;
}

/** Makes calls that take about `ms` on the node. */
const taking = (call, random, path, ms) => () => call.bind(undefined, path, around(ms, random));

export const CASES = [
  {
    title: 'A 2 s burst at three times capacity, from callers who wait 20 s',
    node: { places: 4 },
    timeoutMs: 20_000,
    play(call, random) {
      const order = taking(call, random, '/orders', 50);
      return Promise.all([
        ...arrivals(random, { perSecond: 30, toMs: 6000 }, order),
        ...arrivals(random, { perSecond: 210, fromMs: 2000, toMs: 4000 }, order),
      ]);
    },
  },
  {
    title: 'A job sends 2,000 calls at once',
    node: { places: 10 },
    timeoutMs: 30_000,
    play(call, random) {
      const row = taking(call, random, '/rows', 40);
      return Promise.all(times(2000, () => row()()));
    },
  },
  {
    title: '300 users who each wait for their answer',
    node: { places: 6 },
    timeoutMs: 20_000,
    async play(call, random) {
      async function visit() {
        const pages = times(4, () => [around(400, random), around(40, random)]);
        const results = [];
        for (const [readingMs, workMs] of pages)
          results.push(await sleep(readingMs).then(() => call('/pages', workMs)));
        return results;
      }
      return (await Promise.all(times(300, visit))).flat();
    },
  },
  {
    title: 'Quick reads beside slow reports, on a node with no limit',
    node: {},
    timeoutMs: 5000,
    play: (call, random) =>
      Promise.all([
        ...arrivals(random, { perSecond: 60, toMs: 7000 }, taking(call, random, '/items', 6)),
        ...arrivals(random, { perSecond: 25, fromMs: 2000, toMs: 7000 }, taking(call, random, '/reports', 1500)),
      ]),
  },
  {
    title: 'Calls after a cold start in which the first ones timed out',
    node: { coldMs: 2500 },
    timeoutMs: 1000,
    async play(call, random) {
      const read = taking(call, random, '/items', 30);
      const first = arrivals(random, { perSecond: 40, toMs: 2500 }, read);
      const later = arrivals(random, { perSecond: 40, fromMs: 2600, toMs: 7000 }, read);
      await Promise.all(first);
      return Promise.all(later);
    },
  },
];
