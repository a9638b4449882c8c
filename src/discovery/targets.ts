/** Which system a target means, for each thing that a registry is used for. Opening one connects to nothing. */
import { OptionError, type OptionPath } from '../config/options.js';
import type { Clock } from '../policy/clock.js';
import { realClock } from '../runtime/clock.js';
import { shown } from '../text/shown.js';
import { consulNodes, consulRegistrar } from './consul.js';
import { dnsNodes } from './dns/dns.js';
import { etcdNodes, etcdRegistrar, etcdStore } from './etcd.js';
import { fileNodes } from './file.js';
import { configMapStore, kubernetesNodes } from './kubernetes/kubernetes.js';
import { kindOf, type Location, readLocation } from './location.js';
import type { NodeSource, Registrar, Store } from './registry.js';

type Systems<T> = Readonly<Record<string, (location: Location, clock: Clock) => T>>;

const NODE_SOURCES: Systems<NodeSource> = {
  k8s: kubernetesNodes,
  etcd: etcdNodes,
  consul: consulNodes,
  dns: dnsNodes,
  'dns+srv': dnsNodes,
  file: fileNodes,
};
const REGISTRARS: Systems<Registrar> = { etcd: etcdRegistrar, consul: consulRegistrar };
const STORES: Systems<Store> = { etcd: etcdStore, k8s: configMapStore };

/** Each would otherwise pass for the address of one node, in a protocol of that name. */
const MISTAKEN_FOR: readonly (readonly [RegExp, string])[] = [
  [/^(k8s?|k3s|ks8|kube|kuber\w*)(\+\w+)?$/, 'k8s://'],
  [/^(etcd|ectd|etdc)(s|v?3|[+-]\w+)?$/, 'etcd:// or etcd+https://'],
  [/^(consul|counsul|consol)(s|[+-]\w+)?$/, 'consul:// or consul+https://'],
  [/^(dns[+._-]?srv|srv([+-]?dns)?)$/, 'dns+srv://'],
  [/^dns([46]|[+-]\w+)?$/, 'dns://'],
  [/^(files?|\.\.?)$/, 'file://'],
];
/** `etcd:2379` is a host and its port, and `file:secret@host` has a user. */
const MEANT_AS_SCHEME = /^(?:([\w+.-]+)(?::\/|\/\/|:(?!\d|.*@))|(\.\.?)[/\\])/;

/** For what is no source. */
export function requireNoMistypedSource(typed: string, path: OptionPath): void {
  const [, scheme, dots] = MEANT_AS_SCHEME.exec(typed.trim().toLowerCase()) ?? [];
  const meant = MISTAKEN_FOR.find(([pattern]) => pattern.test(scheme ?? dots ?? ''))?.[1];
  if (meant === undefined) return;
  throw new OptionError(
    path,
    `is not an address: ${shown(typed.trim())} looks like a source of nodes. Write ${meant} at its start`,
  );
}

function open<T>(systems: Systems<T>, typed: string, path: OptionPath, clock: Clock): T {
  const kind = kindOf(typed) ?? '';
  if (Object.hasOwn(systems, kind)) return systems[kind]!(readLocation(typed, path), clock);
  const starts = Object.keys(systems).map((each) => `${each}://`);
  throw new OptionError(path, `must begin with ${starts.join(' or ')}, but is ${shown(typed)}`);
}

export const isNodeSource = (typed: string): boolean => Object.hasOwn(NODE_SOURCES, kindOf(typed) ?? '');

export const openNodeSource = (typed: string, path: OptionPath, clock: Clock = realClock): NodeSource =>
  open(NODE_SOURCES, typed, path, clock);

export const openRegistrar = (typed: string, path: OptionPath, clock: Clock = realClock): Registrar =>
  open(REGISTRARS, typed, path, clock);

export const openStore = (typed: string, path: OptionPath, clock: Clock = realClock): Store =>
  open(STORES, typed, path, clock);
