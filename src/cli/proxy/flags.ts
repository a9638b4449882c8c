/** The flags of `weirgate proxy`, which stand for a config with one listener and one cluster. */
import { adminSettings } from '../../admin/options.js';
import { ENDPOINT_RULE } from '../../config/endpoint.js';
import { OptionError } from '../../config/options.js';
import { ACCESS_LOG_RULE } from '../../proxy/access-log/settings.js';
import { loadConfig } from '../../proxy/config-file.js';
import { CONFIG_RULE, splitAddresses } from '../../proxy/config-rules.js';
import { planProxy } from '../../proxy/plan.js';
import type { Load } from '../../proxy/run.js';
import { readDuration } from '../duration-flag.js';
import { UsageError } from '../../terminal/usage-error.js';

export interface ProxyFlags {
  readonly listen?: string;
  readonly to?: readonly string[];
  readonly timeout?: string;
  readonly maxWait?: string;
  readonly heartbeatPath?: string;
  readonly trustedProxies?: readonly string[];
  readonly admin?: string;
  readonly accessLog?: string;
  readonly config?: string;
}

const FLAG_OF_KEY: Record<string, string> = {
  listen: '--listen',
  nodes: '--to',
  timeoutMs: '--timeout',
  maxWaitMs: '--max-wait',
  heartbeat: '--heartbeat-path',
  trustedProxies: '--trusted-proxies',
  admin: '--admin',
  accessLog: '--access-log',
};

export function loaderFor(flags: ProxyFlags): Load {
  const { config: path, to, listen, timeout, maxWait, heartbeatPath, trustedProxies, admin, accessLog } = flags;
  if (path !== undefined) return fromFile(path, flags);
  if (to === undefined) throw new UsageError('Name the nodes with --to URL, or a file with --config FILE');
  const nodes = asFlags(() => to.flatMap((each) => splitAddresses(each, ['nodes'])));
  const cluster = {
    nodes,
    timeoutMs: timeout === undefined ? undefined : readDuration('--timeout', timeout),
    heartbeat: { path: heartbeatPath },
  };
  const maxWaitMs = maxWait === undefined ? undefined : readDuration('--max-wait', maxWait);
  const config = {
    listeners: { main: { listen, cluster: 'main', maxWaitMs, trustedProxies } },
    clusters: { main: cluster },
    admin,
    accessLog,
  };
  return (sources) => ({
    plan: asFlags(() => planProxy(CONFIG_RULE.read(config, []), (file) => sources.read(file))),
    rethrow: throwNamingFlag,
  });
}

/** A flag outranks the file. */
function fromFile(path: string, flags: ProxyFlags): Load {
  const endpoint = asFlags(() => (flags.admin === undefined ? undefined : ENDPOINT_RULE.read(flags.admin, ['admin'])));
  const logged = asFlags(() =>
    flags.accessLog === undefined ? undefined : ACCESS_LOG_RULE.read(flags.accessLog, ['accessLog']),
  );
  const isFlags = (error: unknown): boolean =>
    error instanceof OptionError && { admin: endpoint, accessLog: logged }[error.path[0]!] !== undefined;
  return async (sources) => {
    const { plan, rethrow } = await loadConfig(path, sources);
    const admin = endpoint ? asFlags(() => adminSettings(endpoint, plan.admin?.token, ['admin'])) : plan.admin;
    const accessLog = logged ? { ...plan.accessLog, ...logged } : plan.accessLog;
    return {
      plan: { ...plan, admin, accessLog },
      rethrow: (error) => (isFlags(error) ? throwNamingFlag : rethrow)(error),
    };
  };
}

function asFlags<T>(read: () => T): T {
  try {
    return read();
  } catch (error) {
    return throwNamingFlag(error);
  }
}

function throwNamingFlag(error: unknown): never {
  if (!(error instanceof OptionError)) throw error;
  const key = error.path.find((each) => Object.hasOwn(FLAG_OF_KEY, each));
  throw new UsageError(key === undefined ? error.message : `${FLAG_OF_KEY[key]} ${error.problem}`);
}
