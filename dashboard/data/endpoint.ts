/** Requests to the admin endpoint. Paths are relative, so that the page works behind a path prefix. */

const TOKEN_KEY = 'weirgate-token';
const PATIENCE_MS = 4000;

/** Set where a fleet's dashboard shows one of its processes. */
export const PROCESS = new URLSearchParams(location.search).get('process');

export class EndpointError extends Error {
  /** `undefined` if no answer came. */
  readonly status: number | undefined;

  constructor(message: string, status?: number) {
    super(message);
    this.status = status;
  }
}

export const hasToken = (): boolean => sessionStorage.getItem(TOKEN_KEY) !== null;

export const keepToken = (token: string): void => sessionStorage.setItem(TOKEN_KEY, token);

export const get = <Answer>(path: string): Promise<Answer> => ask(path, { signal: AbortSignal.timeout(PATIENCE_MS) });

export function post(path: string, body: object): Promise<unknown> {
  // A drain answers only when it is over.
  const signal = path === 'drain' ? null : AbortSignal.timeout(2 * PATIENCE_MS);
  return ask(path, { method: 'POST', body: JSON.stringify(body), signal });
}

async function ask<Answer>(path: string, init: RequestInit): Promise<Answer> {
  const token = sessionStorage.getItem(TOKEN_KEY);
  const headers: HeadersInit = token === null ? {} : { authorization: `Bearer ${token}` };
  const unanswered = (): never => {
    throw new EndpointError(`The endpoint ${init.signal?.aborted ? 'does not answer' : 'cannot be reached'}`);
  };
  const url = new URL(path, location.href);
  if (PROCESS !== null) url.searchParams.set('process', PROCESS);
  const response = await fetch(url, { ...init, headers }).catch(unanswered);
  const body = parsed(await response.text().catch(unanswered));
  if (response.ok && body !== undefined) return body as Answer;
  const fallback = `The endpoint answered ${response.status}${response.ok ? ', but not with JSON' : ''}`;
  throw new EndpointError(typeof body?.error === 'string' ? body.error : fallback, response.status);
}

/** A gateway in front of the endpoint answers with pages of its own. */
function parsed(text: string): { error?: unknown } | null | undefined {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
