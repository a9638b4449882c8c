import { createBreaker, createThrottle } from '../../../src/index.js';
import { ok } from '../../support/nodes.mjs';
import { until } from '../../support/wait.mjs';

export const HOSTILE_NAME = 'a"b\\c\\n\nweirgate_forged{x="y"} 1\r\n# EOF\té☃\\';

/** A refusal gives its route a window, which stays while the route gets no calls. */
export async function clusterWithWindow(rig, route) {
  const node = await rig.node(ok);
  const source = { watch: async ({ update }) => update([node.url]) };
  const cluster = rig.cluster([], { nodes: source, retry: false, outcomeOf: () => 'overloaded' });
  await until(() => cluster.snapshot().nodes[0]?.state === 'in-service');
  await (await cluster.fetch('/', { route })).text();
  await until(() => cluster.snapshot().limits.length === 1);
  return cluster;
}

/** Parts that give each metric at least one series. Their feature, their dependency and their route are called `name`. */
export async function partsWithEveryMetric(rig, name = 'extra') {
  const { guard } = await rig.node(ok, { guard: { maxConcurrency: 5, dependencies: { [name]: { probe() {} } } } });
  guard.feature(name).hold('off');
  return { orders: await clusterWithWindow(rig, name), guard, mail: createBreaker(), search: createThrottle() };
}
