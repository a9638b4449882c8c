/** Asks an admin endpoint for its status. Every failure is an error whose message can be printed as it is. */
import { once } from 'node:events';
import { get as httpGet, type IncomingMessage } from 'node:http';
import { get as httpsGet } from 'node:https';
import { TOKEN_VARIABLE } from '../../admin/options.js';
import type { Status } from '../../admin/status.js';
import { timeSpan } from '../../text/numbers.js';
import { messageOf, printable } from '../../text/printable.js';
import type { Target } from './target.js';
import { statusLines } from './text.js';

const MAX_MEGABYTES = 16;
const NOT_WEIRGATE = "It does not seem to be weirgate's admin endpoint";

const REASONS: Readonly<Record<string, string>> = {
  ECONNREFUSED: 'nothing listens there. A proxy needs --admin, and an application startAdmin()',
  ECONNRESET: 'the connection closed before the whole answer came',
  ENOTFOUND: 'that host name is unknown',
  EPROTO: 'TLS failed. If it speaks plain HTTP, use http://',
};

export async function fetchStatus(target: Target, limitMs: number, interruption: AbortSignal): Promise<Status> {
  const { url, token, credentials } = target;
  const headers = token === undefined ? {} : { authorization: `Bearer ${token}` };
  const get = url.startsWith('https:') ? httpsGet : httpGet;
  // On a new connection each time, since the endpoint may close an idle one just as it is used.
  const request = get(`${url}/status`, { headers, auth: credentials, agent: false, signal: interruption });
  // An error after the headers also ends the body, which reports it.
  request.on('error', () => {});
  let timer: NodeJS.Timeout | undefined;
  const tooLate = new Promise<never>((_, reject) => {
    timer = setTimeout(() => reject(new Error(`no whole answer came within ${timeSpan(limitMs)}`)), limitMs);
  });
  try {
    const answer = once(request, 'response').then(([response]) => statusIn(response as IncomingMessage, target));
    return await Promise.race([answer, tooLate]);
  } catch (error) {
    const { code = '' } = error as NodeJS.ErrnoException;
    const reason = code.startsWith('HPE_') ? `its answer is not HTTP. ${NOT_WEIRGATE}` : REASONS[code];
    throw new Error(printable(`${url}: ${reason ?? messageOf(error)}`));
  } finally {
    clearTimeout(timer);
    request.destroy();
  }
}

async function statusIn(response: IncomingMessage, { token }: Target): Promise<Status> {
  const { statusCode } = response;
  if (statusCode === 401) {
    throw new Error(
      token === undefined ? `it needs a token. Set ${TOKEN_VARIABLE}` : `it refused the token in ${TOKEN_VARIABLE}`,
    );
  }
  const body = await readBody(response);
  if (statusCode === 200 && isStatus(body)) return body;
  if (statusCode === 200) throw new Error(`its answer is not a status. ${NOT_WEIRGATE}`);
  const complaint = (body as { error?: unknown } | null)?.error;
  const isExplained = typeof complaint === 'string' && statusCode !== 404;
  throw new Error(`it answered ${statusCode}${isExplained ? `: ${complaint}` : `. ${NOT_WEIRGATE}`}`);
}

/** `null` if it is not JSON. */
async function readBody(response: IncomingMessage): Promise<unknown> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of response as AsyncIterable<Buffer>) {
    if ((bytes += chunk.length) > MAX_MEGABYTES * 2 ** 20)
      throw new Error(`its answer is larger than the limit of ${MAX_MEGABYTES} MB`);
    chunks.push(chunk);
  }
  try {
    return JSON.parse(Buffer.concat(chunks).toString());
  } catch {
    return null;
  }
}

/** Laying it out reads every field that matters, so no second description of the shape has to be kept in step. */
function isStatus(body: unknown): body is Status {
  try {
    statusLines(body as Status, Infinity, (_, text) => text);
    return true;
  } catch {
    return false;
  }
}
