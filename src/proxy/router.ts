/** Finds a request's route and its criticality. The first entry that matches decides. */
import type { Criticality } from '../policy/criticality.js';
import { OptionError } from '../config/options.js';
import { isAmbiguous, tidied } from '../config/routes.js';
import { pathOf } from '../transport/http/server/classify.js';
import type { RequestHead } from '../transport/http/server/downstream.js';
import type { ClassConfig, ListenerConfig, RouteConfig } from './config-rules.js';
import { type Reader, readerOf } from './identity.js';
import { type Matcher, matcherFor } from './match.js';
import type { TrustedProxies } from './trusted-proxies.js';

export interface ProxyRoute extends RouteConfig {
  readonly cluster: string;
  readonly keyOf: Reader | undefined;
}

export interface Matched {
  readonly route: ProxyRoute | 'ambiguous' | undefined;
  readonly criticality: Criticality | undefined;
}

type Table<Entry> = readonly (Entry & { readonly matches: Matcher })[];

export class Router {
  /** The names of all that it can send to. */
  readonly clusters: readonly string[];
  readonly #routes: Table<ProxyRoute>;
  readonly #otherwise: ProxyRoute | undefined;
  readonly #classes: Table<ClassConfig>;

  constructor({ cluster: usual, routes = [], classify = [], key: usualKey }: ListenerConfig, proxies: TrustedProxies) {
    const keyReader = (key = usualKey): Reader | undefined => key && readerOf(key, proxies);
    if (usual === undefined && routes.length === 0) throw new OptionError([], 'needs a cluster, or routes');
    this.#routes = routes.map((route, i) => {
      const { cluster = usual } = route;
      if (cluster === undefined) throw new OptionError(['routes', i], 'needs a cluster, since its listener names none');
      return { ...route, cluster, keyOf: keyReader(route.key), matches: matcherFor(route) };
    });
    this.#otherwise = usual === undefined ? undefined : { cluster: usual, keyOf: keyReader() };
    this.#classes = classify.map((each) => ({ ...each, matches: matcherFor(each) }));
    this.clusters = [...new Set([usual ?? [], this.#routes.map(({ cluster }) => cluster)].flat())];
  }

  match(request: RequestHead): Matched {
    const route = firstMatch(this.#routes, request);
    const found = firstMatch(this.#classes, request) ?? route;
    return { route: route ?? this.#otherwise, criticality: found === 'ambiguous' ? undefined : found?.criticality };
  }
}

/** A node may or may not tidy a path such as `/public/../admin`. If that decides the match, there is no safe choice. */
function firstMatch<Entry>(table: Table<Entry>, request: RequestHead): Entry | 'ambiguous' | undefined {
  if (table.length === 0) return undefined;
  const find = (path: string): Entry | undefined => table.find(({ matches }) => matches(request, path));
  const path = pathOf(request);
  const found = find(path);
  return isAmbiguous(path) && find(tidied(path)) !== found ? 'ambiguous' : found;
}
