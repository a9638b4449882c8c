/** Joins the parts of a config that has passed its rules. It finds every remaining mistake, and starts nothing. */
import type { AdminSettings } from '../admin/options.js';
import { type ClusterPlan, planCluster, readNodes } from '../api/cluster/plan.js';
import type { Address } from '../config/address.js';
import { didYouMean } from '../text/did-you-mean.js';
import { type Endpoint, formatEndpoint, isLoopback, LOOPBACK, reaches } from '../config/endpoint.js';
import { OptionError, type OptionPath, within } from '../config/options.js';
import { shown } from '../text/shown.js';
import { resolveSwitches } from '../discovery/switches/switches.js';
import { type DrainSettings, resolveDrain } from '../guard/drain.js';
import type { TlsOptions } from '../transport/http/client/options.js';
import { isInKubernetes } from '../runtime/environment.js';
import { atOnce, type Steps } from '../runtime/slices.js';
import type { AccessLogSettings } from './access-log/settings.js';
import { loadServerTls, loadTls, type ReadFile } from './certificates.js';
import type { ClusterConfig, Config, ListenerConfig } from './config-rules.js';
import { type CorePlan, ListenerCore } from './guard-core.js';
import type { LogSettings } from './log.js';
import { Router } from './router.js';
import { TrustedProxies } from './trusted-proxies.js';

export interface UpstreamPlan {
  readonly cluster: ClusterPlan;
  /** Whether an inbound listener leads to it. */
  readonly isApplication: boolean;
  readonly preserveHost: boolean;
  /** Unless it is left to the default. */
  readonly statedTimeoutMs: number | undefined;
  /** All that `cluster` was made from. */
  readonly source: string;
}

export interface ListenerPlan extends CorePlan {
  /** Its name in the config. */
  readonly key: string;
  readonly endpoint: Endpoint;
  readonly trustedProxies: TrustedProxies;
  readonly drain: Required<DrainSettings>;
  readonly tls: TlsOptions | undefined;
}

export interface Plan {
  readonly listeners: readonly ListenerPlan[];
  readonly clusters: ReadonlyMap<string, UpstreamPlan>;
  readonly admin: AdminSettings | undefined;
  readonly log: LogSettings;
  readonly accessLog: AccessLogSettings | undefined;
}

/** `undefined` for a cluster whose nodes come from a source. */
type Nodes = ReadonlyMap<string, readonly Address[] | undefined>;

const USUAL_ENDPOINT: Endpoint = { host: LOOPBACK, port: 8080 };
const MAX_LISTED_NAMES = 20;

export const planProxy = (config: Config, read: ReadFile): Plan => atOnce(planning(config, read));

export function* planning(config: Config, read: ReadFile): Steps<Plan> {
  const shared = { switches: resolveSwitches(config.switches) };
  const clusters = Object.entries(config.clusters).map(([name, each]) => [name, { ...shared, ...each }] as const);
  const nodes = new Map<string, readonly Address[] | undefined>();
  for (const [name, each] of clusters)
    yield void nodes.set(
      name,
      within(['clusters', name], () => httpNodes(each)),
    );
  const listeners: ListenerPlan[] = [];
  for (const [key, each] of Object.entries(config.listeners))
    yield void listeners.push(within(['listeners', key], () => planListener(key, { ...shared, ...each }, nodes, read)));
  if (listeners.length === 0) throw new OptionError(['listeners'], 'must hold at least one listener');
  requireOwnPorts(listeners, config.admin?.endpoint);

  const applications = new Set(listeners.flatMap(({ role, router }) => (role === 'inbound' ? router.clusters : [])));
  const plans = new Map<string, UpstreamPlan>();
  for (const [name, each] of clusters) {
    const plan = within(['clusters', name], () =>
      planUpstream(name, each, nodes.get(name), applications.has(name), read),
    );
    yield void plans.set(name, plan);
  }
  return { listeners, clusters: plans, admin: config.admin, log: config.log ?? {}, accessLog: config.accessLog };
}

function httpNodes({ nodes }: ClusterConfig): readonly Address[] | undefined {
  const { addresses } = readNodes(nodes);
  const other = addresses?.find(({ http }) => http === undefined);
  if (other !== undefined)
    throw new OptionError(['nodes'], `must be http, https or h2c addresses, but ${other.id} is none`);
  return addresses;
}

function planListener(key: string, config: ListenerConfig, nodes: Nodes, read: ReadFile): ListenerPlan {
  for (const [path, name] of clustersNamedBy(config))
    if (!nodes.has(name)) throw unknownName(path, name, 'clusters', [...nodes.keys()]);
  const dependencies = Object.keys(config.dependencies ?? {});
  for (const [path, name] of namedInSignals(config, 'dependency'))
    if (!dependencies.includes(name)) throw unknownName(path, name, "listener's dependencies", dependencies);
  const { listen: endpoint = USUAL_ENDPOINT } = config;
  if (config.tenant === 'certificate' && config.tls?.ca === undefined)
    throw new OptionError(['tenant'], 'is certificate, but clients are asked for one only where "tls" has a "ca"');
  const trustedProxies = new TrustedProxies(config.trustedProxies);
  const router = new Router(config, trustedProxies);
  const targets = router.clusters.flatMap((name) => nodes.get(name)?.map(({ http }) => http!) ?? []);
  const loop = targets.find(({ hostname: host, port }) => reaches({ host, port }, endpoint));
  if (loop !== undefined) {
    const problem = `is ${formatEndpoint(endpoint)}, and so the proxy would call itself at ${loop.origin}`;
    throw new OptionError(['listen'], problem);
  }
  const isFixed = router.clusters.every((name) => nodes.get(name) !== undefined);
  const role =
    config.role ?? (isFixed && targets.length === 1 && isLoopback(targets[0]!.hostname) ? 'inbound' : 'outbound');
  const plan = {
    key,
    config,
    endpoint,
    role,
    router,
    trustedProxies,
    drain: resolveDrain(config.drain ?? {}, isInKubernetes(), ['drain']),
    tls: config.tls && loadServerTls(config.tls, read),
  };
  ListenerCore.check(plan);
  return plan;
}

function unknownName(path: OptionPath, name: string, what: string, known: readonly string[]): OptionError {
  const listed = known.length > MAX_LISTED_NAMES ? '' : ` There are: ${known.join(', ') || 'none'}`;
  const hint = didYouMean(name, known) || listed;
  return new OptionError(path, `must name one of the ${what}, but names ${shown(name)}.${hint}`);
}

function* clustersNamedBy(config: ListenerConfig): Iterable<[OptionPath, string]> {
  const { cluster, routes = [] } = config;
  if (cluster !== undefined) yield [['cluster'], cluster];
  for (const [i, route] of routes.entries())
    if (route.cluster !== undefined) yield [['routes', i, 'cluster'], route.cluster];
  yield* namedInSignals(config, 'cluster');
}

function* namedInSignals(
  { features = {} }: ListenerConfig,
  key: 'cluster' | 'dependency',
): Iterable<[OptionPath, string]> {
  for (const [name, { offWhen = [] }] of Object.entries(features)) {
    for (const [i, signal] of offWhen.entries()) {
      const named = (signal as { cluster?: string; dependency?: string })[key];
      if (named !== undefined) yield [['features', name, 'offWhen', i, key], named];
    }
  }
}

function requireOwnPorts(listeners: readonly ListenerPlan[], admin: Endpoint | undefined): void {
  const users = listeners.map(({ key, endpoint }): [OptionPath, Endpoint] => [['listeners', key, 'listen'], endpoint]);
  if (admin !== undefined) users.push([['admin'], admin]);
  for (const [i, [path, endpoint]] of users.entries()) {
    const rival = listeners
      .slice(0, i)
      .find((each) => reaches(each.endpoint, endpoint) || reaches(endpoint, each.endpoint));
    if (rival !== undefined)
      throw new OptionError(path, `is ${formatEndpoint(endpoint)}, but the listener ${shown(rival.key)} has that port`);
  }
}

/** In front of an application the listener's admission sets the limit, and a second learned limit would fight it. */
function planUpstream(
  name: string,
  config: ClusterConfig,
  addresses: readonly Address[] | undefined,
  isApplication: boolean,
  read: ReadFile,
): UpstreamPlan {
  const { preserveHost = isApplication, windows = !isApplication, tls, ...options } = config;
  if (isApplication && options.heartbeat === false) {
    throw new OptionError(['heartbeat'], 'cannot be false behind an inbound listener, whose readiness comes from it');
  }
  // With no other node to prefer, a trial would only hold back the first requests after a start.
  const alone = isApplication && addresses?.length === 1 && ({ breaker: false, ramp: false } as const);
  const given = { ...alone, ...options, name, windows, ...(tls && { tls: loadTls(tls, read) }) };
  const cluster = planCluster(given, addresses && { addresses });
  // The clients know nothing of each other, so one's bad requests must cost the others nothing.
  const { trip } = cluster.control;
  const control = {
    ...cluster.control,
    trip: trip === 'peers' ? ('serving-peers' as const) : trip,
  };
  return {
    cluster: { ...cluster, control, onlyHttp: true, verifiesFirst: cluster.verifiesFirst || isApplication },
    isApplication,
    preserveHost,
    statedTimeoutMs: config.timeoutMs,
    source: JSON.stringify([given, isApplication]),
  };
}
