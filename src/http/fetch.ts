/** The platform's own `fetch`, sent through the cluster, so that bodies and responses behave exactly as usual. */
import type { CallTerms } from '../cluster/call.js';
import { RefusedError, TimeoutError } from '../core/errors.js';
import type { HttpClient } from './client.js';
import { ForeignRedirectError } from './redirects.js';
import { asHandler, type DispatchOptions } from './undici.js';

export type FetchInput = string | URL | Request;

export type Fetch = (input: FetchInput, init: RequestInit | undefined, terms: CallTerms) => Promise<Response>;

const ABSOLUTE = /^\s*[a-z][a-z0-9+.-]*:[/\\]{2}/i;

export function createFetch(client: HttpClient): Fetch {
  const { name = '' } = client.settings;
  const host = /^[a-z][a-z0-9-]*$/i.test(name) && URL.canParse(`http://${name}`) ? name.toLowerCase() : 'cluster';
  const origin = `http://${host}`;

  function urlFor(target: string): string {
    if (!ABSOLUTE.test(target)) return target.startsWith('/') ? origin + target : `${origin}/${target}`;
    const url = new URL(target);
    const isOurs = url.host === host || url.host === name.toLowerCase();
    const path = client.redirects.pathWithin(url) ?? (isOurs ? url.pathname + url.search : undefined);
    if (path === undefined)
      throw new TypeError(`${url.origin} is not in this cluster. Give a path, such as "/orders/7"`);
    return origin + path;
  }

  function resourceFor(input: FetchInput): string | Request {
    if (typeof input === 'string' || input instanceof URL) return urlFor(String(input));
    if (!(input instanceof Request)) throw new TypeError('fetch needs a path, a URL or a Request');
    const url = urlFor(input.url);
    return url === input.url ? input : new Request(url, input);
  }

  return async (input, init, terms) => {
    let requests = 0;
    const dispatch = (options: DispatchOptions, handler: object): boolean => {
      requests++;
      client.dispatch(options, asHandler(handler), terms);
      return true;
    };
    try {
      return await fetch(resourceFor(input), { ...init, dispatcher: { dispatch } as never });
    } catch (error) {
      const cause = (error as Error | undefined)?.cause;
      // After a redirect a handler has run, and a RefusedError would promise that none had.
      if (cause instanceof RefusedError && requests === 1) throw cause;
      throw cause instanceof TimeoutError || cause instanceof ForeignRedirectError ? cause : error;
    }
  };
}
