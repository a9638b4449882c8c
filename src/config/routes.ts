/** Names some of a server's requests: `/refunds`, `/admin/*`, `POST /orders`, `/orders/:id/pay` or `DELETE *`. */
import { converted, either, list, OptionError, type Rule, text } from './options.js';
import { routeMistake } from './route-mistakes.js';
import { shown } from '../text/shown.js';

export interface Route {
  readonly method: string;
  /** Without the query. */
  readonly path: string;
  /** The path is a gRPC method's, and so holds no id. */
  readonly isMethod?: boolean | undefined;
}

export type Routes = string | readonly string[];

export type RouteMatcher = (route: Route) => boolean;

const PATTERN = /^\s*(?:([a-z][^\s/]*)\s+)?([*/].*)$/is;
const ROUTE: Rule<string> = converted(
  text('a route, such as "/refunds", "POST /orders/:id" or "/admin/*"', PATTERN),
  (typed, at) => {
    const { method, path } = partsOf(typed);
    const advice = routeMistake(method, path) ?? (path.startsWith('*/') ? 'Its path must start with /' : undefined);
    if (advice === undefined) return typed;
    throw new OptionError(at, `must be a route that can match, but is ${shown(typed)}. ${advice}`);
  },
);
const MAX_ROUTES = 1000;
const AMBIGUOUS = /\\|\/\/|\/\.\.?(?:\/|$)/;
/** `$ & + , : ; = @`, which `decodePath` leaves as a request spelled them. */
const ESCAPED_SIGN = /(%(?:2[46bc]|3[abd]|40))/i;

export const ROUTES_RULE: Rule<Routes> = either(ROUTE, list(ROUTE, 1, MAX_ROUTES));

/** An ambiguous path matches if it does as it is written, or as a router may tidy it. */
export function matcherOf(routes: Routes): RouteMatcher {
  const matches = literalMatcherOf(routes);
  return ({ method, path }) => matches(method, path) || (isAmbiguous(path) && matches(method, tidied(path)));
}

/** Case and a trailing slash do not matter, as in most routers. `GET` covers `HEAD`, and `/a/*` covers `/a`. */
export function literalMatcherOf(routes: Routes): (method: string, path: string) => boolean {
  const patterns = [routes].flat().map((route) => {
    const { method, path } = partsOf(route);
    return { method, path: expressionFor(path) };
  });
  return (method, path) =>
    patterns.some((each) => (each.method === undefined || coversMethod(each.method, method)) && each.path.test(path));
}

export function partsOf(route: string): { readonly method: string | undefined; readonly path: string } {
  const [, method, path] = PATTERN.exec(route)!;
  return { method: method?.toUpperCase(), path: path!.trimEnd() };
}

export function coversMethod(listed: string, method: string): boolean {
  return listed === method || (listed === 'GET' && method === 'HEAD');
}

/** Whether it has dot segments, backslashes or doubled slashes, which some routers resolve and others do not. */
export function isAmbiguous(path: string): boolean {
  return AMBIGUOUS.test(path);
}

/** Each run of escapes by itself, so that a broken one does not hide the others. An escaped slash stays escaped. */
export function decodePath(path: string): string {
  if (!path.includes('%')) return path;
  return path.replace(/(?:%[\da-f]{2})+/gi, (escapes) => {
    try {
      return decodeURI(escapes);
    } catch {
      return escapes;
    }
  });
}

export function tidied(path: string): string {
  const segments: string[] = [];
  for (const segment of path.split(/[/\\]/)) {
    if (segment === '..') segments.pop();
    else if (segment !== '.') segments.push(segment);
  }
  return `/${segments.filter((segment) => segment !== '').join('/')}`;
}

function expressionFor(path: string): RegExp {
  const segments = path.split('/').filter((segment) => segment !== '');
  const isPrefix = segments.at(-1) === '*';
  const parts = segments.slice(0, isPrefix ? -1 : undefined).map((segment) => {
    if (segment === '*' || segment.startsWith(':')) return '/[^/]+';
    return `/${segment.split(ESCAPED_SIGN).map(expressionForPiece).join('')}`;
  });
  return new RegExp(`^${parts.join('')}${isPrefix ? '(/|$)' : '/?$'}`, 'i');
}

function expressionForPiece(piece: string): string {
  if (ESCAPED_SIGN.test(piece)) return `(?:${piece}|\\${decodeURIComponent(piece)})`;
  return decodePath(piece).replace(/[^\w-]/g, '\\$&');
}
