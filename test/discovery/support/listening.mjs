/** Follows a source with no cluster behind it, so that nothing is sent to the addresses that it lists. */
import { createCluster } from '../../../src/index.js';
import { followNodes } from '../../../src/discovery/node-lists.js';
import { openNodeSource } from '../../../src/discovery/targets.js';
import { until } from '../../support/wait.mjs';

/** Each of `lists` is sorted, and is without `http://`. `entries` is the last list as it came. */
export function listenTo({ onTestFinished, expect }, source) {
  const heard = { lists: [], entries: [], events: [], problems: [] };
  const stop = followNodes(typeof source === 'string' ? openNodeSource(source, []) : source, {
    needsHttp: () => false,
    onList(entries) {
      heard.entries = entries;
      heard.lists.push(entries.map(({ id }) => id.replace('http://', '')).sort());
    },
    onFault: () => {},
    onRegistry: (event) => heard.events.push(event),
    onUnreadable: ({ problem }) => heard.problems.push(problem),
  });
  onTestFinished(stop);
  return Object.assign(heard, {
    stop,
    async toList(expected) {
      const wanted = expected.toSorted();
      // On a timeout, the comparison below says more.
      await until(() => heard.lists.at(-1)?.join() === wanted.join()).catch(() => {});
      const errors = heard.events.map(({ error }) => error?.message).join();
      expect(heard.lists.at(-1), errors).toEqual(wanted);
    },
    /** Gives the error of the outage that is under way. */
    async outage() {
      await until(() => heard.events.at(-1)?.reachable === false);
      return heard.events.at(-1).error;
    },
  });
}

/** `events` holds those of discovery, each with its `name`. */
export function clusterOn({ onTestFinished }, nodes, options) {
  const cluster = createCluster({ nodes, ...options });
  const events = [];
  for (const name of ['registry', 'unreadable', 'list']) cluster.on(name, (event) => events.push({ name, ...event }));
  onTestFinished(() => cluster.close());
  return { cluster, events };
}
