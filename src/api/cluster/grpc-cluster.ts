import type { CallOptions, ChannelCredentials, ChannelOptions, ClientOptions, ServiceDefinition } from '@grpc/grpc-js';
import type { CallLabels } from '../../cluster/labels.js';
import type { Prober } from '../../cluster/nodes/heartbeats.js';
import { callback, OptionError, orFalse, rule, section } from '../../config/options.js';
import { matcherOf, type Routes, ROUTES_RULE } from '../../config/routes.js';
import { shown } from '../../text/shown.js';
import { Channels } from '../../transport/grpc/client/channels.js';
import { ClusterChannel } from '../../transport/grpc/client/cluster-channel.js';
import type { GrpcClient, Method } from '../../transport/grpc/client/transport.js';
import { askHealth } from '../../transport/grpc/health.js';
import { grpc } from '../../transport/grpc/peer.js';
import { HTTP_RULES } from '../../transport/http/client/options.js';
import { detached } from '../../runtime/context.js';
import type { Listenable } from '../../runtime/emitter.js';
import { ClusterEngine, type ClusterEvents, type ClusterSnapshot } from './engine.js';
import { HEARTBEAT_RULES, type HeartbeatOptions } from './heartbeat.js';
import { ENGINE_RULES, type EngineOptions, planCluster } from './plan.js';
import { withComponent } from '../component.js';
import { sleep } from '../../runtime/timers.js';

export interface GrpcClusterOptions extends Omit<
  EngineOptions,
  'heartbeat' | 'tls' | 'http2' | 'egressProxy' | 'bodyIdleMs'
> {
  /** By default, TLS with the system's authorities for `https://` nodes, and none for the others. */
  credentials?: ChannelCredentials;
  /** For each node's channel. It cannot hold a service config. By default, none. */
  channelOptions?: ChannelOptions;
  /** Up to 1000 unary methods that are safe to run twice, such as `/shop.Orders/Get`. Those whose proto says so always are. */
  idempotent?: Routes;
  /** How nodes are asked whether they are ready. On by default. With `false`, back-off alone earns a node its trial. */
  heartbeat?: Pick<HeartbeatOptions, 'intervalMs' | 'service'> | false;
}

/** What a call of a cluster's client takes as its options. */
export interface GrpcCallOptions extends CallOptions, CallLabels {}

type ClientClass<Client> = new (address: string, credentials: ChannelCredentials, options?: ClientOptions) => Client;

export interface GrpcCluster extends Listenable<ClusterEvents> {
  /** Makes a generated client whose calls go through the cluster. Any number of clients can share it. */
  client<Client>(
    generated: ClientClass<Client>,
    options?: Pick<ClientOptions, 'interceptors' | 'interceptor_providers'>,
  ): Client;
  /** Whether calls are finding no room, or over a tenth of the last two seconds' were refused or met a degrading node. */
  readonly pressed: boolean;
  /** Its counts and each node's state, as plain JSON. */
  snapshot(): ClusterSnapshot;
  /** Refuses new calls, and gives those under way `timeoutMs` to end. */
  close(): Promise<void>;
}

const CLOSE_POLL_MS = 10;

const OPTIONS = section<GrpcClusterOptions>(
  {
    ...ENGINE_RULES,
    heartbeat: orFalse(section({ intervalMs: HEARTBEAT_RULES.intervalMs, service: HEARTBEAT_RULES.service })),
    outcomeOf: callback(),
    replayBytes: HTTP_RULES.replayBytes,
    sendHeaders: HTTP_RULES.sendHeaders,
    credentials: rule(
      'ChannelCredentials of the same copy of @grpc/grpc-js',
      (value) => value instanceof grpc.ChannelCredentials,
    ),
    channelOptions: rule(
      'an object with no grpc.service_config, whose retries would multiply ours',
      (value) => typeof value === 'object' && value !== null && !('grpc.service_config' in value),
    ),
    idempotent: ROUTES_RULE,
  },
  ['nodes'],
);

/** The calling side, for gRPC. */
export function createGrpcCluster(options: GrpcClusterOptions): GrpcCluster {
  const { credentials, channelOptions = {}, idempotent, ...given } = OPTIONS.read(options, []);
  const plan = { ...planCluster(given), onlyHttp: true };
  const stray = plan.nodes.addresses?.find(
    ({ http }) => http === undefined || http.basePath !== '' || http.credentials,
  );
  if (stray !== undefined)
    throw new OptionError(['nodes'], `must each be host:port or https://host:port, but one is ${stray.id}`);
  const channels = new Channels(credentials, channelOptions, plan.connectTimeoutMs);
  const { heartbeat, verifiesFirst } = plan;
  const prober: Prober | undefined = heartbeat
    ? {
        intervalMs: heartbeat.intervalMs ?? 1000,
        isAlwaysDue: heartbeat.service !== undefined,
        verifiesFirst,
        canAsk: () => true,
        ask: (node, done) => detached(() => askHealth(channels, node, heartbeat.service, done)),
      }
    : undefined;
  const engine = new ClusterEngine(plan, { prober: () => prober, onOut: (node) => channels.retire(node) });
  const { control } = engine;
  const client: GrpcClient = { ...plan.http, control, channels, open: new Set() };
  const isListed = idempotent === undefined ? undefined : matcherOf(idempotent);

  function methodsOf(service: ServiceDefinition): Map<string, Method> {
    return new Map(
      Object.values(service).map((definition) => {
        const { path, requestStream, responseStream } = definition;
        const level = (definition as { options?: { idempotency_level?: unknown } }).options?.idempotency_level;
        const isIdempotent =
          level === 'IDEMPOTENT' || level === 'NO_SIDE_EFFECTS' || isListed?.({ method: 'POST', path }) === true;
        return [path, { isStream: requestStream || responseStream, isIdempotent }];
      }),
    );
  }

  async function close(): Promise<void> {
    const closed = engine.close();
    const deadline = performance.now() + plan.control.timeoutMs;
    while (client.open.size > 0 && performance.now() < deadline) await sleep(CLOSE_POLL_MS);
    for (const call of client.open) call.cancelWithStatus(grpc.status.CANCELLED, 'The cluster was closed');
    await closed;
    channels.retireAll();
  }

  let closing: Promise<void> | undefined;
  const cluster = engine.events.addTo<Omit<GrpcCluster, 'on' | 'off'>>({
    client(generated, clientOptions) {
      const { service } = (generated ?? {}) as { service?: ServiceDefinition };
      if (typeof generated !== 'function' || typeof service !== 'object')
        throw new TypeError(`client needs the class of a generated client, but was given ${shown(generated)}`);
      const channelOverride = new ClusterChannel(client, methodsOf(service));
      return new generated(channelOverride.getTarget(), grpc.credentials.createInsecure(), {
        ...clientOptions,
        channelOverride,
        callInvocationTransformer: (call) => ({ ...call, channel: channelOverride.forCall(call.callOptions) }),
      });
    },
    get pressed() {
      return control.isPressed;
    },
    snapshot: () => engine.snapshot(),
    close: () => (closing ??= close()),
  });
  return withComponent(cluster, engine.component);
}
