/** Consul's health endpoint, followed with blocking queries, and its agent's registration. */
import { randomUUID } from 'node:crypto';
import { isWildcard } from '../config/endpoint.js';
import { readText } from '../config/files/read.js';
import type { Clock } from '../policy/clock.js';
import { addressMaker, type Location, originsOf, requireKnownSettings } from './location.js';
import { pause } from './pause.js';
import {
  RegistryClient,
  requireTlsForItsSettings,
  StatusError,
  TLS_SETTINGS,
  tlsOf,
  WATCH_MS,
} from './registry-client.js';
import { type DetailedSource, LEASE_MS, type Registrar } from './registry.js';

interface Instance {
  readonly Node: { readonly Address: string };
  readonly Service: {
    readonly Address?: string;
    readonly Port: number;
    readonly Weights?: { readonly Passing?: number };
  };
}

const TLS_VARIABLES = {
  ca: 'CONSUL_CACERT',
  cert: 'CONSUL_CLIENT_CERT',
  key: 'CONSUL_CLIENT_KEY',
  servername: 'CONSUL_TLS_SERVER_NAME',
};
/** While a service churns, each query returns at once. */
const MIN_QUERY_MS = 200;

function connect(
  location: Location,
  clock: Clock,
  ownSettings: readonly string[],
): { client: RegistryClient; service: string } {
  const { path, credentials, settings, fail } = location;
  requireKnownSettings(location, [...TLS_SETTINGS, 'token', 'tokenFile', 'tag', ...ownSettings]);
  requireTlsForItsSettings(location);
  if (credentials !== undefined) fail('has a user, but Consul takes ?token= or CONSUL_HTTP_TOKEN');
  const origins = originsOf(location, 8500);
  const service = /^\/([^/]+)\/?$/.exec(path)?.[1] ?? fail('needs one service, as in consul://127.0.0.1:8500/orders');
  const inFile = (file: string | undefined): string | undefined => (file ? readText(file).trim() : undefined);
  const client = new RegistryClient(() => {
    const { CONSUL_HTTP_TOKEN, CONSUL_HTTP_TOKEN_FILE } = process.env;
    const token = settings['token'] ?? inFile(settings['tokenFile'] ?? CONSUL_HTTP_TOKEN_FILE) ?? CONSUL_HTTP_TOKEN;
    return { origins, tls: tlsOf(location, TLS_VARIABLES), ...(token && { headers: { 'x-consul-token': token } }) };
  }, clock);
  return { client, service };
}

export function consulNodes(location: Location, clock: Clock): DetailedSource {
  const { client, service } = connect(location, clock, ['dc', 'scheme']);
  const addressOf = addressMaker(location);
  const { dc, tag } = location.settings;
  const filter = { passing: 'true', wait: `${WATCH_MS}ms`, ...(dc && { dc }), ...(tag && { tag }) };
  return {
    name: location.name,
    async watch({ updateInDetail, signal }) {
      for (let index = 0; ;) {
        // A restarted leader answers a plain query from its half-replayed log. A blocking one waits for its index.
        const query = new URLSearchParams({ ...filter, index: String(index), ...(index === 0 && { consistent: '' }) });
        const path = `/v1/health/service/${encodeURIComponent(service)}?${query.toString()}`;
        const startedAt = clock.now();
        // Consul adds up to a sixteenth to the wait.
        const { body, headers } = await client.json<Instance[]>({
          path,
          signal,
          waitMs: index && (WATCH_MS * 17) / 16,
        });
        if (!Array.isArray(body)) throw new Error("The answer is not Consul's. Is that its port?");
        if (body.length === 0 && headers['x-consul-results-filtered-by-acls'] === 'true')
          throw new Error('The token may not read the service, or the nodes that it runs on');
        // An index that falls means that Consul began anew, or is still catching up. One of 0 would not block.
        const next = Math.max(1, Number(headers['x-consul-index']) || 0);
        index = next < index ? 0 : next;
        const details = body.map(({ Node, Service }) => ({
          address: addressOf(Service.Address || Node.Address, Service.Port),
          weight: Service.Weights?.Passing,
        }));
        if (index > 0) updateInDetail(details);
        await pause(clock, startedAt + MIN_QUERY_MS - clock.now(), signal);
      }
    },
  };
}

export function consulRegistrar(location: Location, clock: Clock): Registrar {
  const { client, service } = connect(location, clock, ['address']);
  if (location.authority.includes(','))
    location.fail('must name one agent, since an entry lives on the agent that made it');
  const { tag } = location.settings;
  const id = `${service}-${randomUUID()}`;
  const put = (path: string, signal?: AbortSignal, body?: object): Promise<unknown> =>
    client.json({ method: 'PUT', path: `/v1/agent/${path}`, body, signal });
  let registering: Promise<unknown> | undefined;
  return {
    name: location.name,
    async register({ host, port }) {
      // It is not given up for a drain: Consul may carry it out all the same, and the withdrawal must come after it.
      registering = put('service/register', undefined, {
        ID: id,
        Name: service,
        Tags: tag === undefined ? [] : [tag],
        // With none, callers take the address of the agent's machine.
        Address: isWildcard(host) ? '' : host,
        Port: port,
        Check: { TTL: `${LEASE_MS}ms`, Status: 'passing', DeregisterCriticalServiceAfter: '1m' },
      });
      await registering;
    },
    renew: (signal) =>
      put(`check/pass/${encodeURIComponent(`service:${id}`)}`, signal).then(
        () => true,
        // An unknown check is a 404, or in older releases a 500.
        (error: unknown) =>
          error instanceof StatusError && [404, 500].includes(error.status) ? false : Promise.reject(error as Error),
      ),
    async withdraw() {
      await Promise.allSettled([registering]);
      await put(`service/deregister/${encodeURIComponent(id)}`);
    },
  };
}
