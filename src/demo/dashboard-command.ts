/** `weirgate demo --dashboard`: joins the visitors, the shop, the fleet and the admin endpoint, until it is stopped. */
import { once } from 'node:events';
import { type AdminSettings, adminSettings, DEFAULT_ADMIN_PORT, TOKEN_VARIABLE } from '../admin/options.js';
import type { Routes } from '../admin/routes.js';
import { AdminServer } from '../admin/server.js';
import { watch, type Watched } from '../admin/watched.js';
import { ENDPOINT_RULE } from '../config/endpoint.js';
import { createCluster } from '../index.js';
import { watchForInterruption } from '../terminal/interruption.js';
import { Terminal } from '../terminal/terminal.js';
import { asUsageError, named } from '../terminal/usage-error.js';
import { demoRoutes, VISITORS_PER_SECOND } from './buttons.js';
import { ignoreOutsideSettings } from './environment.js';
import { Fleet } from './fleet.js';
import { OperatedFleet } from './operated-fleet.js';
import { HEALTHY_MS } from './operated-node.js';
import { findFreePorts } from './ports.js';
import { Shop } from './shop.js';
import { TIMEOUT_MS } from './story.js';
import { Visitors } from './visitors.js';

const NODES = 4;
const FLAG = ['--dashboard'];

export async function runDashboardDemo(address: string | undefined): Promise<void> {
  const settings = named(() =>
    adminSettings(ENDPOINT_RULE.read(address ?? String(DEFAULT_ADMIN_PORT), FLAG), undefined, FLAG),
  );
  ignoreOutsideSettings();
  const signal = watchForInterruption();
  const [shopPort, ...nodePorts] = await findFreePorts(1 + NODES);
  const fleet = new Fleet(
    'weirgate',
    nodePorts.sort((a, b) => a - b),
    HEALTHY_MS,
  );
  const cleanUps: (() => unknown)[] = [() => fleet.close()];
  try {
    await fleet.startAll();
    const orders = createCluster({ nodes: fleet.addresses, timeoutMs: TIMEOUT_MS });
    cleanUps.unshift(() => orders.close());
    const shop = new Shop(orders, shopPort!);
    const visitors = new Visitors(shop.url);
    cleanUps.unshift(
      () => visitors.leave(),
      () => shop.close(),
    );
    await shop.open();
    const routes = demoRoutes({ fleet: new OperatedFleet(fleet), visitors, shop });
    const admin = await serve(watch(shop.parts), settings, routes, address === undefined);
    cleanUps.unshift(() => admin.close());
    signal.throwIfAborted();
    visitors.arriveAt(VISITORS_PER_SECOND.Normal);
    announce(admin);
    await once(signal, 'abort');
  } catch (error) {
    // Ctrl-C also reaches a node that is too young to ignore it.
    if (!signal.aborted) throw error;
  } finally {
    for (const cleanUp of cleanUps) await cleanUp();
  }
}

async function serve(
  watched: Watched,
  settings: AdminSettings,
  routes: Routes,
  mayMove: boolean,
): Promise<AdminServer> {
  try {
    return await AdminServer.start(watched, settings, FLAG, routes);
  } catch (error) {
    if (!mayMove) throw asUsageError(error);
    return serve(watched, { ...settings, endpoint: { ...settings.endpoint, port: 0 } }, routes, false);
  }
}

function announce({ url, settings }: AdminServer): void {
  const terminal = new Terminal(process.stdout);
  terminal.print(
    `A shop and its ${NODES} nodes are running, with visitors. Watch them, and break them, at`,
    '',
    `  ${terminal.paint('bold', url)}`,
    '',
    ...(settings.token === undefined ? [] : [`The page needs the token in ${TOKEN_VARIABLE}.`]),
    `In another terminal, try: weirgate status ${new URL(url).host} --watch`,
    'Press Ctrl-C to stop.',
  );
}
