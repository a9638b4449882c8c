/** What a proxy's config may hold. Options that the library has too keep its names and its rules. */
import { ADMIN_RULE, type AdminSettings } from '../admin/options.js';
import { HEARTBEAT_RULES, type HeartbeatOptions } from '../api/cluster/heartbeat.js';
import type { EngineOptions } from '../api/cluster/plan.js';
import { DEFENCE_RULES, type DefenceOptions } from '../api/guard/core.js';
import { DEPENDENCY, type DependencySignal, LATENCY, type LatencySignal } from '../api/features/signals.js';
import { DEPENDENCY_RULES, type DependencyOptions, MAX_DEPENDENCIES } from '../api/guard/breaker.js';
import { FEATURE_RULES, type FeatureOptions, MAX_FEATURES } from '../api/features/features.js';
import { CRITICALITY_RULE } from '../api/work.js';
import { CONTROL_RULES } from '../cluster/settings.js';
import type { Criticality } from '../policy/criticality.js';
import { didYouMean } from '../text/did-you-mean.js';
import { LISTED_NODE_RULE, type ListedNode } from '../config/address.js';
import { type Endpoint, ENDPOINT_RULE } from '../config/endpoint.js';
import { byName, converted, flag, list, milliseconds, oneOf, oneOrMore, orFalse } from '../config/options.js';
import {
  OptionError,
  type OptionPath,
  range,
  rule,
  type Rule,
  type Rules,
  section,
  text,
  withSchema,
} from '../config/options.js';
import { shown } from '../text/shown.js';
import { type Routes, ROUTES_RULE } from '../config/routes.js';
import { MAX_NODES } from '../discovery/node-lists.js';
import { REGISTER_RULE } from '../discovery/registration.js';
import { isNodeSource } from '../discovery/targets.js';
import { SWITCHES_RULE } from '../discovery/switches/switches.js';
import { DRAIN_RULES, type DrainSettings } from '../guard/drain.js';
import { type Hold, HOLDS } from '../policy/hold.js';
import { HTTP_RULES } from '../transport/http/client/options.js';
import { ACCESS_LOG_RULE, type AccessLogSettings } from './access-log/settings.js';
import { CLIENT_TLS_RULE, SERVER_TLS_RULE, type TlsConfig } from './certificates.js';
import { type Fallback, FALLBACK_RULE } from './fallback.js';
import { FORWARDED_HEADERS, type ForwardedHeaders } from './headers.js';
import { KEY_SOURCE, type Source, TENANT_SOURCE } from './identity.js';
import { type Limits, LIMIT_RULES } from './limits.js';
import { LOG_RULES, type LogSettings } from './log.js';
import { type Match, MATCH_RULES } from './match.js';
import { PROBE_RULE } from './probes.js';
import { TRUSTED_PROXIES_RULE } from './trusted-proxies.js';

export interface ClusterConfig extends Omit<EngineOptions, 'nodes' | 'name' | 'outcomeOf' | 'heartbeat' | 'tls'> {
  nodes: readonly (string | ListedNode)[];
  heartbeat?: Omit<HeartbeatOptions, 'check'> | false;
  tls?: TlsConfig;
  preserveHost?: boolean;
}

export interface RouteConfig extends Match {
  cluster?: string;
  criticality?: Criticality;
  timeoutMs?: number;
  idempotent?: boolean;
  key?: Source;
  fallback?: Fallback;
}

export interface ClassConfig extends Match {
  criticality: Criticality;
}

export type SignalConfig = 'pressure' | LatencySignal | DependencySignal | { cluster: string };

interface FeatureConfig extends Omit<FeatureOptions, 'offWhen'> {
  offWhen?: readonly SignalConfig[];
  hold?: Hold;
}

interface DependencyConfig extends Omit<DependencyOptions, 'probe'> {
  probe: string;
}

export type Role = 'inbound' | 'outbound';

export interface ListenerConfig extends Omit<DefenceOptions, 'dependencies'>, Partial<Limits> {
  listen?: Endpoint;
  role?: Role;
  register?: string;
  cluster?: string;
  routes?: readonly RouteConfig[];
  classify?: readonly ClassConfig[];
  tenant?: Source;
  key?: Source;
  trust?: boolean;
  exempt?: Routes;
  features?: Readonly<Record<string, FeatureConfig>>;
  dependencies?: Readonly<Record<string, DependencyConfig>>;
  drain?: DrainSettings;
  forwardedHeaders?: ForwardedHeaders;
  trustedProxies?: readonly string[];
  tls?: TlsConfig;
}

export interface Config {
  version?: number;
  listeners: Readonly<Record<string, ListenerConfig>>;
  clusters: Readonly<Record<string, ClusterConfig>>;
  switches?: string | false;
  admin?: AdminSettings;
  log?: LogSettings;
  accessLog?: AccessLogSettings;
}

const VERSION = 1;
const MAX_LISTENERS = 100;
const MAX_CLUSTERS = 1000;
const MAX_ROUTES = 1000;
/** A feature can have 16, and on an outbound listener `pressure` stands for two. */
const MAX_SIGNALS = 15;

const CLUSTER_NAME = text('the name of a cluster');

export function splitAddresses(typed: string, path: OptionPath): string[] {
  // Its commas separate the registry's own servers.
  if (isNodeSource(typed)) return [typed];
  const entries = typed.match(/[^\s,]+/g) ?? [typed];
  // It may be the second half of a password, whose first half would be taken for a host and shown.
  if (entries.slice(1).some((entry) => entry.includes('@') && !/^\w+:\/\//.test(entry))) {
    const advice = 'In a password, write %2C or %20. In a list, start each address with http:// or https://';
    throw new OptionError(path, `has a comma or a space before an "@". ${advice}`);
  }
  return entries;
}

const CLUSTER = section<ClusterConfig>(
  {
    // An environment variable holds a list as one text.
    nodes: converted(oneOrMore(LISTED_NODE_RULE, MAX_NODES), (entries, path) =>
      entries.length === 1 && typeof entries[0] === 'string' ? splitAddresses(entries[0], path) : entries,
    ),
    switches: SWITCHES_RULE,
    ...CONTROL_RULES,
    heartbeat: orFalse(
      section({
        intervalMs: HEARTBEAT_RULES.intervalMs,
        path: HEARTBEAT_RULES.path,
        service: HEARTBEAT_RULES.service,
      }),
    ),
    ...HTTP_RULES,
    tls: CLIENT_TLS_RULE,
    preserveHost: flag,
  },
  ['nodes'],
);

const ROUTE = section<RouteConfig>({
  ...MATCH_RULES,
  cluster: CLUSTER_NAME,
  criticality: CRITICALITY_RULE,
  timeoutMs: milliseconds(1),
  idempotent: flag,
  key: KEY_SOURCE,
  fallback: FALLBACK_RULE,
});

const CLASS = section<ClassConfig>({ ...MATCH_RULES, criticality: CRITICALITY_RULE }, ['criticality']);

const CLUSTER_SIGNAL = section<{ cluster: string }>({ cluster: CLUSTER_NAME }, ['cluster']);

const SIGNALS = 'pressure, { cluster }, { dependency } or { latencyMs }';

const SIGNAL: Rule<SignalConfig> = withSchema(
  { anyOf: [oneOf(['pressure']).schema, CLUSTER_SIGNAL.schema, DEPENDENCY.schema, LATENCY.schema] },
  rule<SignalConfig>(
    SIGNALS,
    (value) => typeof value === 'string' || LATENCY.accepts(value),
    (value: string | object, path) => {
      if (value === 'pressure') return value;
      if (typeof value === 'string')
        throw new OptionError(path, `must be ${SIGNALS}, but is ${shown(value)}.${didYouMean(value, ['pressure'])}`);
      // A misspelt key chooses its form too, so that the error suggests the right one.
      const has = (name: string): boolean => Object.keys(value).some((key) => didYouMean(key, [name]) !== '');
      return (has('cluster') ? CLUSTER_SIGNAL : has('dependency') ? DEPENDENCY : LATENCY).read(value, path);
    },
  ),
);

const FEATURE = section<FeatureConfig>(
  { ...FEATURE_RULES, offWhen: oneOrMore(SIGNAL, MAX_SIGNALS, 0), hold: oneOf(HOLDS) },
  ['routes'],
);

const LISTENER_RULES: Rules<ListenerConfig> = {
  listen: ENDPOINT_RULE,
  role: oneOf(['inbound', 'outbound']),
  register: REGISTER_RULE,
  cluster: CLUSTER_NAME,
  routes: list(ROUTE, 0, MAX_ROUTES),
  classify: list(CLASS, 0, MAX_ROUTES),
  tenant: TENANT_SOURCE,
  key: KEY_SOURCE,
  trust: flag,
  exempt: ROUTES_RULE,
  features: byName('feature', FEATURE, MAX_FEATURES),
  ...DEFENCE_RULES,
  dependencies: byName(
    'dependency',
    section<DependencyConfig>({ ...DEPENDENCY_RULES, probe: PROBE_RULE }, ['probe']),
    MAX_DEPENDENCIES,
  ),
  drain: section(DRAIN_RULES),
  forwardedHeaders: oneOf(FORWARDED_HEADERS),
  trustedProxies: TRUSTED_PROXIES_RULE,
  tls: SERVER_TLS_RULE,
  ...LIMIT_RULES,
};

export const VERSION_RULE: Rule<number> = range(
  `${VERSION}, the only format that this release reads`,
  VERSION,
  VERSION,
);

export const CONFIG_RULE: Rule<Config> = section<Config>(
  {
    version: VERSION_RULE,
    listeners: byName('listener', section(LISTENER_RULES), MAX_LISTENERS),
    clusters: byName('cluster', CLUSTER, MAX_CLUSTERS),
    switches: SWITCHES_RULE,
    admin: ADMIN_RULE,
    log: section(LOG_RULES),
    accessLog: ACCESS_LOG_RULE,
  },
  ['listeners', 'clusters'],
);
