/** A proxy inside the test's own process, which starts in a few milliseconds. */
import { CONFIG_RULE } from '../../../src/proxy/config-rules.js';
import { Log } from '../../../src/proxy/log.js';
import { planProxy } from '../../../src/proxy/plan.js';
import { Proxy } from '../../../src/proxy/proxy.js';
import { readBytes } from '../../../src/config/files/read.js';
import { realClock } from '../../../src/runtime/clock.js';

/**
 * `config` is as a file's after it has been read: durations are numbers. A listener's port is by default the system's
 * choice. `url` is that of the first listener.
 */
export async function runProxy({ onTestFinished }, config) {
  const logs = [];
  const proxy = new Proxy(new Log({ isTerminal: false, write: (line) => logs.push(JSON.parse(line)) }, realClock));
  const follow = async ({ listeners, ...rest }) => {
    const filled = Object.entries(listeners).map(([name, each]) => [name, { listen: '0', ...each }]);
    await proxy.follow(planProxy(CONFIG_RULE.read({ listeners: Object.fromEntries(filled), ...rest }, []), readBytes));
  };
  await follow(config);
  onTestFinished(() => {
    void proxy.drain('inbound', true);
    void proxy.drain('outbound', true);
    proxy.abandon();
  });
  const urlOf = (name) => logs.findLast(({ event, listener }) => event === 'listening' && listener === name).detail.url;
  const snapshots = (kind) =>
    Object.fromEntries(proxy.parts().flatMap((part) => (part.kind === kind ? [[part.name, part.snapshot()]] : [])));
  const status = () => ({ listeners: snapshots('guard'), clusters: snapshots('cluster') });
  return { proxy, logs, follow, urlOf, url: urlOf(Object.keys(config.listeners)[0]), status };
}

/** One listener and one cluster, both named `main`. */
export function proxyTo(context, nodes, { listener, cluster } = {}) {
  return runProxy(context, {
    listeners: { main: { cluster: 'main', ...listener } },
    clusters: { main: { nodes, ...cluster } },
  });
}
