/** The platform's own `fetch`, sent through the cluster, so that bodies and responses behave exactly as usual. */
import type { CallTerms } from '../../../cluster/call.js';
import { RefusedError, TimeoutError } from '../../../policy/errors.js';
import type { HttpClient } from './client.js';
import { HandlerReceiver, type Head } from './receiver.js';
import { isIdempotent, TargetError } from './request.js';
import type { DispatchOptions } from './undici.js';

export type FetchInput = string | URL | Request;

export type Fetch = (input: FetchInput, init: RequestInit | undefined, terms: CallTerms) => Promise<Response>;

const ABSOLUTE = /^\s*[a-z][a-z0-9+.-]*:[/\\]{2}/i;

/** fetch sends any request once more after a 421, though a handler may have run it. So it is shown another status. */
const [MISDIRECTED, STAND_IN] = [421, 400];

function asMisdirected(response: Response): Response {
  const clone = response.clone.bind(response);
  return Object.defineProperties(response, {
    status: { value: MISDIRECTED },
    clone: { value: () => asMisdirected(clone()) },
  });
}

/** What one `fetch` has learned of its requests, of which it makes another for each redirect. */
interface Progress {
  requests: number;
  /** Under Jest, fetch belongs to another realm. It does not take our errors for errors, and keeps only their text. */
  cause: unknown;
  isMisdirected: boolean;
}

class FetchReceiver extends HandlerReceiver {
  readonly #progress: Progress;
  readonly #isIdempotent: boolean;

  constructor(handler: object, progress: Progress, idempotent: boolean) {
    super(handler);
    this.#progress = progress;
    this.#isIdempotent = idempotent;
  }

  override onHead(head: Head, resume: () => void): boolean | void {
    const isMisdirected = (this.#progress.isMisdirected = head.status === MISDIRECTED && !this.#isIdempotent);
    return super.onHead(isMisdirected ? { ...head, status: STAND_IN } : head, resume);
  }

  override onError(error: Error): void {
    super.onError((this.#progress.cause = error));
  }
}

export function createFetch(client: HttpClient): Fetch {
  const { name = '' } = client.settings;
  const host = /^[a-z][a-z0-9-]*$/i.test(name) && URL.canParse(`http://${name}`) ? name.toLowerCase() : 'cluster';
  const origin = `http://${host}`;

  function pathOf(target: string): string {
    if (!ABSOLUTE.test(target)) return target.startsWith('/') ? target : `/${target}`;
    const url = new URL(target);
    const isOurs = url.host === host || url.host === name.toLowerCase();
    const path = client.redirects.pathWithin(url) ?? (isOurs ? url.pathname + url.search : undefined);
    if (path !== undefined) return path;
    throw new TargetError(`${url.origin}${url.pathname} is not in this cluster. Give a path, such as "/orders/7"`);
  }

  return async (input, init, terms) => {
    const isRequest = input instanceof Request;
    if (!isRequest && typeof input !== 'string' && !(input instanceof URL)) {
      throw new TypeError('fetch needs a path, a URL or a Request');
    }
    const path = pathOf(isRequest ? input.url : String(input));
    const progress: Progress = { requests: 0, cause: undefined, isMisdirected: false };
    const dispatch = (options: DispatchOptions, handler: object): boolean => {
      const receiver = new FetchReceiver(handler, progress, isIdempotent(options, terms));
      // A Request keeps its URL and has its path replaced here, because a copy would lose the length of its body.
      client.dispatch(++progress.requests === 1 && isRequest ? { ...options, path } : options, receiver, terms);
      return true;
    };
    const resource = isRequest ? input : origin + path;
    const dispatcher = { dispatch } as never;
    try {
      // A Request can stand for the options too, and spreading it would give none of them.
      const response = await (init instanceof Request
        ? fetch(new Request(resource, init), { dispatcher })
        : fetch(resource, { ...init, dispatcher }));
      return progress.isMisdirected ? asMisdirected(response) : response;
    } catch (error) {
      const { cause, requests } = progress;
      // After a redirect a handler has run, and a RefusedError would promise that none had.
      if (cause instanceof RefusedError && requests === 1) throw cause;
      throw cause instanceof TimeoutError || cause instanceof TargetError ? cause : error;
    }
  };
}
