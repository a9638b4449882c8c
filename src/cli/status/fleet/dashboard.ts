/** Serves the dashboard for a fleet. With `?process=`, a request is passed on to that process, if it is one of the fleet. */
import { ask, complaintIn } from '../../../admin/ask.js';
import type { AdminSettings } from '../../../admin/options.js';
import { Problem } from '../../../admin/problem.js';
import { type Asked, controlRoutes, type Routes, sinceOf } from '../../../admin/routes.js';
import { AdminServer } from '../../../admin/server.js';
import { messageOf } from '../../../text/printable.js';
import type { Survey } from './survey.js';

/** Less than the page waits for us. */
const LIMIT_MS = 3500;

export function serveFleet(survey: Survey, settings: AdminSettings): Promise<AdminServer> {
  async function passOn({ query }: Asked, path: string, body?: unknown): Promise<unknown> {
    const target = survey.targetAt(query.get('process') ?? '');
    if (target === undefined) throw new Problem(404, 'That process is not one of the fleet');
    const answer = await ask(target, { path, body, limitMs: path === '/drain' ? Infinity : LIMIT_MS }).catch(
      (error: unknown) => {
        throw new Problem(502, `The process did not answer: ${messageOf(error)}`);
      },
    );
    if (answer.status === 200) return answer.body;
    // The page would take a 401 for ours, and ask for a token that cannot help.
    throw new Problem(
      answer.status === 401 ? 502 : answer.status,
      complaintIn(answer) ?? `The process answered ${answer.status}`,
    );
  }
  const routes: Routes = {
    'GET /status': (asked) => (asked.query.has('process') ? passOn(asked, '/status') : survey.fleet),
    'GET /traffic': (asked) => passOn(asked, `/traffic?since=${sinceOf(asked.query)}`),
    ...controlRoutes((path, body, asked) => passOn(asked, path, body)),
  };
  return AdminServer.serve(routes, settings, ['--dashboard']);
}
