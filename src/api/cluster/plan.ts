/** A cluster's options, and the plan that they become: checked, with every default filled in. */
import { CONTROL_RULES, type ControlOptions, type ControlSettings, resolveControl } from '../../cluster/settings.js';
import { type Address, LISTED_NODE_RULE, type ListedNode, readAddresses } from '../../config/address.js';
import { either, list, OptionError, rule, type Rules, text } from '../../config/options.js';
import type { OutcomeOf } from '../../policy/outcomes.js';
import { MAX_NODES } from '../../discovery/node-lists.js';
import type { NodeSource } from '../../discovery/registry.js';
import { isNodeSource, openNodeSource, requireNoMistypedSource } from '../../discovery/targets.js';
import { resolveSwitches, SWITCHES_RULE } from '../../discovery/switches/switches.js';
import type { HttpSettings } from '../../transport/http/client/shared.js';
import { createDial, type Dial } from '../../transport/http/client/dialer.js';
import type { HttpOptions } from '../../transport/http/client/options.js';
import { observeOnlyByEnvironment } from '../../runtime/environment.js';
import { checkHeartbeat, type HeartbeatOptions } from './heartbeat.js';

export interface EngineOptions extends ControlOptions, HttpOptions {
  /**
   * The nodes' addresses, as URLs or as `host:port`, from 1 to 100,000 of them, each alone or with a weight and a zone.
   * Or one source of addresses, such as `k8s://shop/orders:http`.
   */
  nodes: readonly (string | ListedNode)[] | string | NodeSource;
  /** Names the cluster in errors and snapshots. The fleet switches for this service apply to it. By default, none. */
  name?: string;
  /** The store of the fleet switches, such as `k8s://shop/switches`, or `false` for none. By default, that in `WEIRGATE_SWITCHES`. */
  switches?: string | false;
  /** How nodes are asked whether they are ready. On by default. With `false`, back-off alone earns a node its trial. */
  heartbeat?: HeartbeatOptions | false;
  /**
   * Your own mapping from answers to outcomes. It never makes a request safe to send again. By default a 5xx or a throw
   * is a `failure`, a 429 is `over-quota`, and any other answer is a `success`.
   */
  outcomeOf?: OutcomeOf;
}

/** `given` tells whether two plans name the same source. */
export type Nodes =
  | { readonly addresses: readonly Address[]; readonly source?: undefined }
  | { readonly addresses?: undefined; readonly source: NodeSource; readonly given: unknown };

export interface ClusterPlan {
  readonly nodes: Nodes;
  readonly switches: string | false;
  readonly control: ControlSettings;
  readonly http: HttpSettings;
  /** Whether every node must have an HTTP address, as for gRPC too. Otherwise a bare `host:port` may be a database. */
  readonly onlyHttp: boolean;
  readonly heartbeat: HeartbeatOptions | false;
  /** Whether a node gets no call until it has passed a heartbeat. */
  readonly verifiesFirst: boolean;
  readonly connectTimeoutMs: number;
  readonly dial: Dial;
  readonly offersHttp2: boolean;
  /** All that decides how connections are made. */
  readonly dialing: unknown;
}

const SOURCE = rule<NodeSource>(
  'a source',
  (value) => typeof (value as Partial<NodeSource> | null)?.watch === 'function',
);

/** For the options that every protocol has. */
export const ENGINE_RULES: Rules<Pick<EngineOptions, 'nodes' | 'name' | 'switches' | keyof ControlOptions>> = {
  nodes: either(either(list(LISTED_NODE_RULE, 1, MAX_NODES), text('one address', /^/)), SOURCE),
  name: text(),
  switches: SWITCHES_RULE,
  ...CONTROL_RULES,
};

export function readNodes(given: EngineOptions['nodes']): Nodes {
  if (typeof given === 'object' && 'watch' in given) return { source: given, given };
  const entries = [given].flat();
  const typed = entries.map((entry) => (typeof entry === 'string' ? entry : entry.address));
  const index = typed.findIndex(isNodeSource);
  if (index < 0) {
    for (const [at, entry] of typed.entries()) requireNoMistypedSource(entry, ['nodes', at]);
    return { addresses: readAddresses(entries, ['nodes']) };
  }
  if (entries.length > 1) throw new OptionError(['nodes', index], 'is a source of nodes, so it must be the only entry');
  if (typeof entries[0] !== 'string')
    throw new OptionError(['nodes', 0], 'is a source of nodes, so it must be plain text');
  return { source: openNodeSource(entries[0], ['nodes']), given: entries[0] };
}

/** Finds every mistake in options that have passed their rules, and starts nothing. */
export function planCluster(given: EngineOptions, nodes: Nodes = readNodes(given.nodes)): ClusterPlan {
  const { name, outcomeOf, heartbeat = {}, sendHeaders = true, bodyIdleMs = 300_000, replayBytes = 2 ** 20 } = given;
  const control = resolveControl({ ...given, observeOnly: observeOnlyByEnvironment() || given.observeOnly });
  // Half the timeout leaves the other half for another node. Under a second, one lost packet would take a node out.
  const connectTimeoutMs = Math.min(5000, Math.max(1500, control.timeoutMs / 2));
  const dial = createDial(given, connectTimeoutMs);
  if (heartbeat) checkHeartbeat(heartbeat, nodes.addresses ?? []);
  return {
    nodes,
    switches: resolveSwitches(given.switches),
    control,
    onlyHttp: false,
    http: { name, outcomeOf, sendHeaders, bodyIdleMs, replayBytes },
    heartbeat,
    verifiesFirst: heartbeat !== false && heartbeat.service !== undefined,
    connectTimeoutMs,
    dial,
    offersHttp2: given.http2 ?? true,
    dialing: [given.tls, given.egressProxy, connectTimeoutMs, given.http2 ?? true],
  };
}
