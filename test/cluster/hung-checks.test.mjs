import { expect, test } from 'vitest';
import { createProber } from '../../src/api/cluster/heartbeat.js';
import { OutstandingProbes } from '../../src/policy/outstanding-probes.js';
import { FakeCluster } from '../support/fake-cluster.mjs';

/** Each round is a heartbeat of one node, which is given up unless it has answered. Gives the last one's pulse. */
function heartbeatsWith(check) {
  const { nodes } = new FakeCluster().control.nodeSet;
  const prober = createProber({ check }, false, {});
  return async (rounds, index = 0) => {
    let pulse;
    for (let round = 0; round < rounds; round++) {
      pulse = undefined;
      const giveUp = prober.ask(nodes[index], (heard) => (pulse = heard));
      await new Promise(setImmediate);
      if (pulse === undefined) giveUp();
    }
    return pulse;
  };
}

test('a node has at most three checks that ignore their signal, and is asked again when one settles', async () => {
  const hung = [];
  let isDown = true;
  const beat = heartbeatsWith(
    ({ node }) => !isDown || node !== 'node-0:80' || new Promise((_, reject) => hung.push(reject)),
  );
  expect([await beat(200), hung.length, await beat(1, 1)]).toEqual([undefined, 3, 'ready']);
  isDown = false;
  hung[1](new Error('reset'));
  expect(await beat(2)).toBe('ready');
});

test('checks that obey their signal are never held back', async () => {
  let started = 0;
  await heartbeatsWith(({ signal }) => (started++, new Promise((_, reject) => (signal.onabort = reject))))(50);
  expect(started).toBe(50);
});

test('a check that is lost now and then costs only its own round', async () => {
  let started = 0;
  const beat = heartbeatsWith(() => ++started % 70 !== 0 || new Promise(() => {}));
  expect([await beat(400), started]).toEqual(['ready', 400]);
});

test('hung checks hold back the next for 10 s, and their node for 20 s', () => {
  const outstanding = new OutstandingProbes(20_000);
  const held = [0, 10_000, 19_000, 20_000, 30_000].map((now) => outstanding.admit(now));
  expect(held.map(Boolean)).toEqual([true, true, false, true, false]);
  expect([outstanding.isGivenUp(39_000), outstanding.isGivenUp(40_000)]).toEqual([false, true]);
});
