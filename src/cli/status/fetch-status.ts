/** Asks an admin endpoint for its status. Every failure is an error whose message says why. */
import { ask, complaintIn, NOT_WEIRGATE, type Target } from '../../admin/ask.js';
import { TOKEN_VARIABLE } from '../../admin/options.js';
import type { Status } from '../../admin/status.js';
import { statusLines } from './text.js';

export async function fetchStatus(target: Target, limitMs: number, signal: AbortSignal): Promise<Status> {
  const answer = await ask(target, { path: '/status', limitMs, signal });
  const { status, body } = answer;
  if (status === 200 && isStatus(body)) return body;
  if (status === 200) throw new Error(`its answer is not a status. ${NOT_WEIRGATE}`);
  if (status === 401) {
    throw new Error(
      target.token === undefined
        ? `it needs a token. Set ${TOKEN_VARIABLE}`
        : `it refused the token in ${TOKEN_VARIABLE}`,
    );
  }
  const complaint = status === 404 ? undefined : complaintIn(answer);
  throw new Error(`it answered ${status}${complaint === undefined ? `. ${NOT_WEIRGATE}` : `: ${complaint}`}`);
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
