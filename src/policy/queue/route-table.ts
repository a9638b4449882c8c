/** Finds the partition of a route, and bounds how many there are. */
import type { Route } from '../../config/routes.js';

const REST = '*';
const MAX_ROUTES = 64;
const IDLE_ROUTE_MS = 60_000;
const PRUNE_EVERY_MS = 1000;
const NAME_SEGMENTS = 3;
/** A segment that looks like an id: it is long or an email address, has a digit and is no version, or is a token's mix of letters. */
const ID = /^(?!v\d{1,2}$).*\d|.{25}|.@|^(?=.{16})(?:[^A-Z]*[A-Z]){5}/;
/** A path that is its own name. */
const PLAIN = /^(\/[^\d/@A-Z]{0,24}){1,2}$/;
/** Paths whose route is remembered, so that the usual request needs no parsing. */
const MAX_PATHS = 1000;
const MAX_PATH = 200;

interface Entry {
  usedAt: number;
  readonly isIdle: boolean;
  readonly limit: { lift(): void };
}

/** An HTTP route is the method and the first segments of the path, with ids folded together. A gRPC route is the whole path. */
export function routeNameOf({ method, path, isMethod }: Route): string {
  if (isMethod === true) return path.length > MAX_PATH ? REST : path;
  if (PLAIN.test(path)) return `${method} ${path}`;
  const segments = path.split('/', NAME_SEGMENTS + 1).map((segment) => (ID.test(segment) ? ':id' : segment));
  return `${method} ${segments.join('/')}`;
}

export class RouteTable<P extends Entry> {
  /** For calls that name no route, and for the routes past the limit. */
  readonly rest: P;
  readonly #byName = new Map<string, P>();
  readonly #byPath = new Map<string, { readonly method: string; readonly entry: P }>();
  readonly #create: (name: string) => P;
  #prunedAt = 0;

  constructor(create: (name: string) => P) {
    this.#create = create;
    this.rest = create(REST);
  }

  get all(): P[] {
    return [...this.#byName.values(), this.rest];
  }

  named(name: string | undefined, now: number): P {
    const entry = name === undefined ? this.rest : (this.#byName.get(name) ?? this.#add(name, now));
    entry.usedAt = now;
    return entry;
  }

  forPath(method: string, path: string, now: number): P {
    const known = this.#byPath.get(path);
    if (known?.method === method) return ((known.entry.usedAt = now), known.entry);
    const entry = this.named(routeNameOf({ method, path }), now);
    if (this.#byPath.size >= MAX_PATHS) this.#byPath.clear();
    if (path.length <= MAX_PATH && entry !== this.rest) this.#byPath.set(path, { method, entry });
    return entry;
  }

  forMethod(path: string, now: number): P {
    return this.named(path.length > MAX_PATH ? undefined : path, now);
  }

  #add(name: string, now: number): P {
    if (this.#byName.size >= MAX_ROUTES) this.#prune(now);
    if (this.#byName.size >= MAX_ROUTES) return this.rest;
    const entry = this.#create(name);
    this.#byName.set(name, entry);
    return entry;
  }

  /** A scanner's paths must not keep the places for good. */
  #prune(now: number): void {
    if (now - this.#prunedAt < PRUNE_EVERY_MS) return;
    this.#prunedAt = now;
    for (const [name, { usedAt, isIdle, limit }] of this.#byName) {
      if (now - usedAt < IDLE_ROUTE_MS || !isIdle) continue;
      limit.lift();
      this.#byName.delete(name);
      this.#byPath.clear();
    }
  }
}
