/** Names some of a server's requests: `/refunds`, `/admin/*`, `POST /orders`, `/orders/:id/pay` or `DELETE *`. */
import { either, list, type Rule, text } from './options.js';

export interface Route {
  readonly method: string;
  /** Without the query. */
  readonly path: string;
}

export type Routes = string | readonly string[];

export type RouteMatcher = (route: Route) => boolean;

const PATTERN = /^\s*(?:([a-z]+)\s+)?(\*|\/[^\s?#]*)\s*$/i;
const ROUTE = text('a route, such as "/refunds", "POST /orders/:id" or "/admin/*"', PATTERN);
const MOST_ROUTES = 1000;

export const ROUTES_RULE: Rule<Routes> = either(ROUTE, list(ROUTE, 1, MOST_ROUTES));

/** Case and a trailing slash do not matter, as in most routers. `GET` covers `HEAD`, and `/a/*` covers `/a`. */
export function matcherOf(routes: Routes): RouteMatcher {
  const patterns = [routes].flat().map((route) => {
    const [, method, path] = PATTERN.exec(route)!;
    return { method: method?.toUpperCase(), path: expressionFor(path!) };
  });
  return ({ method, path }) =>
    patterns.some(
      (each) =>
        (each.method === undefined || each.method === method || (each.method === 'GET' && method === 'HEAD')) &&
        each.path.test(path),
    );
}

function expressionFor(path: string): RegExp {
  const segments = path.split('/').filter((segment) => segment !== '');
  const isPrefix = segments.at(-1) === '*';
  const parts = segments.slice(0, isPrefix ? -1 : undefined).map((segment) => {
    return segment === '*' || segment.startsWith(':') ? '/[^/]+' : `/${segment.replace(/[^\w-]/g, '\\$&')}`;
  });
  return new RegExp(`^${parts.join('')}${isPrefix ? '(/|$)' : '/?$'}`, 'i');
}
