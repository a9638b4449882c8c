/** Asks an admin endpoint. Every failure is an error whose message can be printed as it is. */
import { once } from 'node:events';
import { type IncomingMessage, request as httpRequest } from 'node:http';
import { request as httpsRequest } from 'node:https';
import { timeSpan } from '../text/numbers.js';
import { messageOf } from '../text/printable.js';

export interface Target {
  /** Without credentials, so it can be shown. */
  readonly url: string;
  readonly token: string | undefined;
  /** `user:password`, for a gateway in front of an endpoint that has no token. */
  readonly credentials?: string | undefined;
}

export interface Question {
  readonly path: string;
  /** With one, it is a `POST`. */
  readonly body?: unknown;
  readonly limitMs: number;
  readonly signal?: AbortSignal | undefined;
}

export interface Answer {
  readonly status: number;
  /** `null` if it is not JSON. */
  readonly body: unknown;
}

export const NOT_WEIRGATE = "It does not seem to be weirgate's admin endpoint";

const MAX_MEGABYTES = 16;

const REASONS: Readonly<Record<string, string>> = {
  ECONNREFUSED: 'nothing listens there. A proxy needs --admin, and an application startAdmin()',
  ECONNRESET: 'the connection closed before the whole answer came',
  ENOTFOUND: 'that host name is unknown',
  EPROTO: 'TLS failed. If it speaks plain HTTP, use http://',
};

/** An error keeps the `code` of its cause. */
export async function ask(
  { url, token, credentials }: Target,
  { path, body, limitMs, signal }: Question,
): Promise<Answer> {
  const request = (url.startsWith('https:') ? httpsRequest : httpRequest)(url + path, {
    method: body === undefined ? 'GET' : 'POST',
    headers: token === undefined ? {} : { authorization: `Bearer ${token}` },
    auth: credentials,
    // On a new connection each time, since the endpoint may close an idle one just as it is used.
    agent: false,
    signal,
  });
  // An error after the headers also ends the body, which reports it.
  request.on('error', () => {}).end(JSON.stringify(body));
  let timer: NodeJS.Timeout | undefined;
  const tooLate = new Promise<never>((_, reject) => {
    const giveUp = (): void => reject(new Error(`no whole answer came within ${timeSpan(limitMs)}`));
    if (limitMs < Infinity) timer = setTimeout(giveUp, limitMs);
  });
  try {
    return await Promise.race([
      once(request, 'response').then(([response]) => read(response as IncomingMessage)),
      tooLate,
    ]);
  } catch (error) {
    const { code = '' } = error as NodeJS.ErrnoException;
    const reason = code.startsWith('HPE_') ? `its answer is not HTTP. ${NOT_WEIRGATE}` : REASONS[code];
    throw Object.assign(new Error(reason ?? messageOf(error)), { code });
  } finally {
    clearTimeout(timer);
    request.destroy();
  }
}

export function complaintIn({ body }: Answer): string | undefined {
  const complaint = (body as { error?: unknown } | null)?.error;
  return typeof complaint === 'string' ? complaint : undefined;
}

async function read(response: IncomingMessage): Promise<Answer> {
  const status = response.statusCode!;
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of response as AsyncIterable<Buffer>) {
    if ((bytes += chunk.length) > MAX_MEGABYTES * 2 ** 20)
      throw new Error(`its answer is larger than the limit of ${MAX_MEGABYTES} MB`);
    chunks.push(chunk);
  }
  try {
    return { status, body: JSON.parse(Buffer.concat(chunks).toString()) };
  } catch {
    return { status, body: null };
  }
}
