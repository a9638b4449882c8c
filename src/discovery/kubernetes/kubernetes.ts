/** Kubernetes: a Service's EndpointSlices as nodes, and a ConfigMap as a store. */
import type { Clock } from '../../policy/clock.js';
import { ACCESS_SETTINGS, KubernetesAccess } from './access.js';
import { addressMaker, type Location, requireKnownSettings, requirePlain } from '../location.js';
import { pause } from '../pause.js';
import { RegistryClient, StatusError, WATCH_MS } from '../registry-client.js';
import type { Detail, DetailedSource, Store } from '../registry.js';

interface Resource {
  readonly metadata: { readonly name: string; readonly resourceVersion: string };
}

interface Page<Item> {
  readonly metadata: { readonly resourceVersion: string; readonly continue?: string };
  readonly items: readonly Item[] | null;
}

interface Failure {
  readonly code: number;
  readonly message: string;
  readonly details?: { readonly retryAfterSeconds?: number };
}

type Change<Item> =
  | { readonly type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK'; readonly object: Item }
  | { readonly type: 'ERROR'; readonly object: Failure };

interface Endpoint {
  readonly addresses: readonly string[];
  readonly conditions?: { readonly ready?: boolean };
  readonly zone?: string;
}

interface Slice extends Resource {
  readonly addressType: string;
  readonly ports?: readonly { readonly name?: string; readonly port?: number; readonly protocol?: string }[] | null;
  readonly endpoints?: readonly Endpoint[] | null;
}

interface ConfigMap extends Resource {
  readonly data?: Readonly<Record<string, string>>;
}

const PAGE = 500;
const [UNAUTHORIZED, NOT_FOUND, CONFLICT, GONE] = [401, 404, 409, 410];
const MIN_WATCH_MS = 1000;
const NAME = '[a-z\\d](?:[a-z\\d.-]*[a-z\\d])?';
/** `shop/` lacks its service, and is not the service `shop`. */
const PLACE = new RegExp(`^(?![^/:]*/$)(?:(${NAME})?/)?(${NAME})(?::([a-z\\d-]+))?/?$`);

class Namespace {
  /** The Service's or the ConfigMap's. */
  readonly name: string;
  readonly port: string | undefined;
  readonly client: RegistryClient;
  readonly #access: KubernetesAccess;
  readonly #clock: Clock;
  readonly #namespace: () => Promise<string>;

  constructor(location: Location, clock: Clock, ownSettings: readonly string[], example: string) {
    requirePlain(location);
    requireKnownSettings(location, [...ACCESS_SETTINGS, ...ownSettings]);
    const [, namespace, name, port] = PLACE.exec(location.authority + location.path) ?? [];
    const { serviceAccount, kubeconfig, context } = location.settings;
    if (serviceAccount && (kubeconfig ?? context))
      location.fail('cannot have "serviceAccount" with "kubeconfig" or "context"');
    const access = (this.#access = new KubernetesAccess(location.settings));
    this.name = name ?? location.fail(`must be spelled as ${example}, in lower case`);
    this.port = port;
    this.#clock = clock;
    this.client = new RegistryClient(() => access.get(), clock);
    this.#namespace = async () => namespace ?? (await access.get()).namespace;
  }

  async pathOf(api: string, kind: string): Promise<string> {
    return `${api}/namespaces/${encodeURIComponent(await this.#namespace())}/${kind}`;
  }

  /** Lists and then watches. Resolves when it has to list again. */
  async mirror<Item extends Resource>(
    collection: string,
    selector: Record<string, string>,
    update: (items: Item[]) => void,
    signal: AbortSignal,
  ): Promise<void> {
    try {
      await this.#listAndWatch(collection, selector, update, signal);
    } catch (error) {
      if (hasStatus(error, UNAUTHORIZED)) this.#access.noteRefused();
      if (!hasStatus(error, GONE)) throw error;
    }
  }

  async #listAndWatch<Item extends Resource>(
    collection: string,
    selector: Record<string, string>,
    update: (items: Item[]) => void,
    signal: AbortSignal,
  ): Promise<void> {
    const pathWith = (query: Record<string, string>): string =>
      `${collection}?${new URLSearchParams({ ...selector, ...query }).toString()}`;
    const items = new Map<string, Item>();
    let resourceVersion = '';
    for (let next: string | undefined = ''; next !== undefined;) {
      const path = pathWith({ limit: String(PAGE), continue: next });
      const page: Page<Item> = (await this.client.json<Page<Item>>({ path, signal })).body;
      for (const item of page.items ?? []) items.set(item.metadata.name, item);
      ({ resourceVersion } = page.metadata);
      next = page.metadata.continue || undefined;
    }
    update([...items.values()]);

    const watching = { watch: 'true', allowWatchBookmarks: 'true', timeoutSeconds: String(WATCH_MS / 1000) };
    for (;;) {
      const startedAt = this.#clock.now();
      const ask = { path: pathWith({ ...watching, resourceVersion }), signal };
      for await (const changes of this.client.lines<Change<Item>>(ask, WATCH_MS + MIN_WATCH_MS)) {
        for (const { type, object } of changes) {
          // It comes inside a 200.
          if (type === 'ERROR')
            throw new StatusError(object.code, object.message, 1000 * (object.details?.retryAfterSeconds ?? 0));
          ({ resourceVersion } = object.metadata);
          if (type === 'DELETED') items.delete(object.metadata.name);
          else if (type !== 'BOOKMARK') items.set(object.metadata.name, object);
        }
        if (changes.some(({ type }) => type !== 'BOOKMARK')) update([...items.values()]);
      }
      await pause(this.#clock, startedAt + MIN_WATCH_MS - this.#clock.now(), signal);
    }
  }
}

const hasStatus = (error: unknown, status: number): boolean => error instanceof StatusError && error.status === status;

export function kubernetesNodes(location: Location, clock: Clock): DetailedSource {
  const place = new Namespace(location, clock, ['scheme'], 'k8s://namespace/service:port');
  if (location.path.includes('.') || location.authority.includes('.'))
    location.fail('has a dot, which no Service or namespace can have. Write k8s://namespace/service:port');
  if (Number(place.port) < 1 || Number(place.port) > 65_535) location.fail('needs a port from 1 to 65535, or its name');
  const addressOf = addressMaker(location);
  const selector = { labelSelector: `kubernetes.io/service-name=${place.name}` };
  const podsIn = (slices: readonly Slice[]): (Detail & { readonly isReady: boolean })[] => {
    const filled = slices.filter(({ endpoints }) => (endpoints?.length ?? 0) > 0);
    // A dual-stack Service lists each pod once for each family.
    const hasIpv4 = filled.some(({ addressType }) => addressType === 'IPv4');
    const ofOneFamily = filled.filter(({ addressType }) => !hasIpv4 || addressType !== 'IPv6');
    const portIn = portChooser(ofOneFamily, place.port);
    const usable = ofOneFamily.filter((slice) => portIn(slice) !== undefined);
    if (usable.length === 0 && ofOneFamily.length > 0) throw portError(ofOneFamily, place.port);
    return usable.flatMap((slice) =>
      // An absent condition means ready. Addresses after the first have no defined meaning.
      slice.endpoints!.map(({ addresses, conditions, zone }) => ({
        address: addressOf(addresses[0]!, portIn(slice)!),
        zone,
        isReady: conditions?.ready !== false,
      })),
    );
  };
  return {
    name: location.name,
    async watch({ updateInDetail, signal }) {
      let count = 0;
      const onSlices = (slices: readonly Slice[]): void => {
        const pods = podsIn(slices);
        const ready = pods.filter(({ isReady }) => isReady);
        // A Service with no pod still has a slice. One that is deleted loses them in turn, while its pods may well run.
        const mayBeDeleted = slices.length === 0 || (slices.length < count && pods.length > 0);
        count = slices.length;
        updateInDetail(ready, mayBeDeleted ? undefined : pods.map(({ address }) => address));
      };
      const collection = await place.pathOf('/apis/discovery.k8s.io/v1', 'endpointslices');
      await place.mirror<Slice>(collection, selector, onSlices, signal);
    },
  };
}

const tcpPortsOf = ({ ports }: Slice): NonNullable<Slice['ports']> =>
  (ports ?? []).filter(({ port, protocol = 'TCP' }) => protocol === 'TCP' && typeof port === 'number');

/**
 * A port's number can differ between slices, as it does while a deploy changes it, so the choice is of a name. Slices
 * hold the pods' ports and not the Service's. So where all have the same one port, any number means that one.
 */
function portChooser(slices: readonly Slice[], wanted: string = ''): (slice: Slice) => number | undefined {
  const isNumber = /^\d+$/.test(wanted);
  // A headless Service need not declare any.
  if (isNumber && slices.every(({ ports }) => !ports?.length)) return () => Number(wanted);
  const all = slices.flatMap(tcpPortsOf);
  const isOnlyOne = (isNumber || wanted === '') && new Set(all.map(({ name }) => name)).size === 1;
  const isWanted = ({ name, port }: (typeof all)[number]): boolean =>
    wanted !== '' && (name === wanted || String(port) === wanted);
  const chosen = isOnlyOne ? all[0] : all.find(isWanted);
  return (slice) => {
    const ports = tcpPortsOf(slice);
    return (ports.find(isWanted) ?? ports.find(({ name }) => chosen !== undefined && name === chosen.name))?.port;
  };
}

function portError(slices: readonly Slice[], wanted: string | undefined): Error {
  const ports = new Set(slices.flatMap(tcpPortsOf).map(({ name, port }) => `${name || 'no name'} (${port})`));
  const known = [...ports].join(', ') || 'none for TCP';
  return new Error(
    `${wanted === undefined ? 'Name a port' : `There is no port "${wanted}"`}. The pods' ports are: ${known}`,
  );
}

export function configMapStore(location: Location, clock: Clock): Store {
  const place = new Namespace(location, clock, [], 'k8s://namespace/configmap');
  const { client, name } = place;
  if (place.port !== undefined) location.fail('names a ConfigMap, which has no port');
  return {
    name: location.name,
    async watch(update, signal) {
      const onMaps = ([map]: ConfigMap[]): void => update(new Map(Object.entries(map?.data ?? {})));
      await place.mirror(
        await place.pathOf('/api/v1', 'configmaps'),
        { fieldSelector: `metadata.name=${name}` },
        onMaps,
        signal,
      );
    },
    async write(key, text) {
      const path = await place.pathOf('/api/v1', 'configmaps');
      const data = { [key]: text ?? null };
      const headers = { 'content-type': 'application/merge-patch+json' };
      const patch = (): Promise<unknown> =>
        client.json({ method: 'PATCH', path: `${path}/${name}`, headers, body: { data }, signal: undefined });
      try {
        await patch();
      } catch (error) {
        if (!hasStatus(error, NOT_FOUND)) throw error;
        if (text === undefined) return;
        const created = client.json({ path, body: { metadata: { name }, data }, signal: undefined });
        // Another operator may have made it meanwhile.
        await created.catch((failure: unknown) =>
          hasStatus(failure, CONFLICT) ? patch() : Promise.reject(failure as Error),
        );
      }
    },
  };
}
