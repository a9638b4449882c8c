/** Routes in the syntax of other routers. Taken letter by letter, they would match no request, or the wrong ones. */

/** Those that Node's HTTP parser lets through. */
const METHODS = new Set(
  `ACL BIND CHECKOUT CONNECT COPY DELETE GET HEAD LINK LOCK M-SEARCH MERGE MKACTIVITY MKCALENDAR MKCOL MOVE NOTIFY OPTIONS
  PATCH POST PROPFIND PROPPATCH PURGE PUT QUERY REBIND REPORT SEARCH SOURCE SUBSCRIBE TRACE UNBIND UNLINK UNLOCK
  UNSUBSCRIBE`.split(/\s+/),
);

const LIST = 'Give each route as an entry of its own in a list';
const PARAMETER = 'Write a parameter as a whole segment, as in /orders/:id';

/**
 * Each is tried on one segment. Signs that real paths have pass, as in `/Items(1)`, `/(default)`, `/$id`, `/-:get`,
 * `/+` or `/auth0|7`. So does `:id.json`, which stands for its whole segment.
 */
const MISTAKES: readonly (readonly [RegExp, string])[] = [
  [/[,;|]$/, LIST],
  [/\\|\($|\(\.|\(.*\||[.\]]\+|^:.*\(.+\)/, 'A route is no regular expression. Use :name, * or a list of routes'],
  [/[?#]/, 'A route has no query, no fragment and no optional part'],
  [/[{}<>]|\[(?!\d*\])|^%[a-z]$|^\$\w+(?:Id|_id)$/, PARAMETER],
  [/^:.*[+*]$|^(?!:).*(?:[\p{L}\d][-_.]|[@(]):\p{L}|^v:/u, PARAMETER],
  [/.\*|\*.|^(?:\.\.\.|…)$/, 'A single * stands for a whole segment, and at the end for all that follows'],
  [/^\.\.?$/, 'Clients resolve "." and ".." before they send a path'],
  [/^[^"]*"[^"]*$|[`“”\p{Cc}\u200b]/u, 'It has a quote or an invisible character in it'],
];

/** Says what to write instead. `method` is in capitals. */
export function routeMistake(method: string | undefined, path: string): string | undefined {
  if (/\s/.test(path)) return `${LIST}, and write a space in a path as %20`;
  if (method !== undefined && !METHODS.has(method)) return 'It must name one HTTP method, or none for all';
  for (const segment of path.split('/')) {
    const advice = MISTAKES.find(([pattern]) => pattern.test(segment))?.[1];
    if (advice !== undefined) return advice;
  }
  return undefined;
}
