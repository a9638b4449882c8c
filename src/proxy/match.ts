/** Which requests a route or a class is about. */
import { METHODS } from 'node:http';
import { ipv4Mistake } from '../config/ipv4.js';
import { byName, converted, oneOrMore, OptionError, type Rule, type Rules, text } from '../config/options.js';
import { coversMethod, literalMatcherOf, partsOf, type Routes, ROUTES_RULE } from '../config/routes.js';
import { shown } from '../text/shown.js';
import type { RequestHead } from '../transport/http/server/downstream.js';

/** Every key that is set must match, and within a key any one entry. */
export interface Match {
  host?: readonly string[];
  path?: Routes;
  method?: readonly string[];
  headers?: Readonly<Record<string, readonly string[]>>;
}

/** `path` is the request's, decoded. */
export type Matcher = (request: RequestHead, path: string) => boolean;

const MAX_ENTRIES = 100;
export const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]+$/;

/** Gives the names in lower case. */
export function headersRule<T>(value: Rule<T>): Rule<Readonly<Record<string, T>>> {
  return converted(byName('header', value, MAX_ENTRIES), (headers, path) => {
    const stray = Object.keys(headers).find((name) => !HEADER_NAME.test(name));
    if (stray !== undefined) throw new OptionError([...path, stray], 'is not the name of a header');
    return Object.fromEntries(Object.entries(headers).map(([name, each]) => [name.toLowerCase(), each]));
  });
}

const HOST = converted(
  text(
    'a host name with no port, such as "api.example.com" or "*.example.com"',
    /^((\*\.)?[\w-][\w.-]*|\[[\da-f:.]+\])$/i,
  ),
  (typed, path) => {
    const mistake = ipv4Mistake(typed);
    if (mistake !== undefined) throw new OptionError(path, mistake);
    return bareHost(typed);
  },
);

const METHOD = converted(text('a method, such as POST'), (typed, path) => {
  const method = typed.trim().toUpperCase();
  if (!METHODS.includes(method)) throw new OptionError(path, `must be a method, such as POST, but is ${shown(typed)}`);
  return method;
});

export const MATCH_RULES: Rules<Match> = {
  host: oneOrMore(HOST, MAX_ENTRIES),
  path: ROUTES_RULE,
  method: oneOrMore(METHOD, MAX_ENTRIES),
  headers: headersRule(oneOrMore(text('a value, or "*" for any', /^/), MAX_ENTRIES)),
};

export function matcherFor({ host, path, method, headers = {} }: Match): Matcher {
  if (path !== undefined && method !== undefined) requireSharedMethod(path, method);
  const coversPath = path === undefined ? undefined : literalMatcherOf(path);
  const wanted = Object.entries(headers);
  return (request, requestPath) =>
    (method === undefined || method.some((each) => coversMethod(each, request.method!))) &&
    (coversPath === undefined || coversPath(request.method!, requestPath)) &&
    (host === undefined || coversHost(host, bareHost(request.headers.host ?? ''))) &&
    wanted.every(([name, values]) => coversValue(values, request.headers[name]));
}

/** Both keys must match, so `path: POST /orders` beside `method: GET` would match nothing. */
function requireSharedMethod(routes: Routes, methods: readonly string[]): void {
  for (const route of [routes].flat()) {
    const { method } = partsOf(route);
    if (method === undefined || methods.some((each) => coversMethod(each, method) || coversMethod(method, each)))
      continue;
    throw new OptionError(
      [],
      `has the path ${shown(route)} with the method ${methods.join(' or ')}, which no request can match`,
    );
  }
}

function bareHost(host: string): string {
  return host.toLowerCase().replace(/\.?(:\d*)?$/, '');
}

function coversHost(listed: readonly string[], host: string): boolean {
  return listed.some((each) => (each.startsWith('*') ? host.endsWith(each.slice(1)) : host === each));
}

function coversValue(listed: readonly string[], value: unknown): boolean {
  return typeof value === 'string' && (listed.includes(value) || listed.includes('*'));
}
