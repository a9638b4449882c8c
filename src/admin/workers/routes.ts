/** What a port answers that the workers of `node:cluster` or PM2 share. Whichever gets the request asks them all. */
import { counted } from '../../text/numbers.js';
import { messageOf } from '../../text/printable.js';
import { type Answer, ask, complaintIn, type Question } from '../ask.js';
import { streamChanges } from '../change-stream.js';
import { CONTROLS } from '../controls.js';
import { Problem } from '../problem.js';
import { controlRoutes, lastEventIdOf, type Routes, sendMetrics, sinceOf } from '../routes.js';
import type { NamedChange, Status } from '../status.js';
import type { Track } from '../traffic.js';
import type { Watched } from '../watched.js';
import { type Heard, merged, mergedChanges, mergedStatus, mergedTracks, type Missed } from './merge.js';
import { mergedMetrics, type Scraped } from './metrics.js';
import type { Roll, Worker } from './roll.js';

interface Round<Body> {
  readonly heard: (Heard<Body> & Answer & { readonly id: string })[];
  readonly missed: Missed[];
}

/** Less than the dashboard, `weirgate status` and Prometheus wait for us. */
const LIMIT_MS = 2000;

async function askAll<Body>(
  roll: Roll,
  questionFor: (worker: Worker) => Partial<Question> & { path: string },
): Promise<Round<Body>> {
  if (roll.isInDoubt)
    throw new Problem(503, "The workers' folder in TMPDIR was emptied, so they must find each other anew. Try again");
  const round: Round<Body> = { heard: [], missed: [] };
  const askOne = async (worker: Worker): Promise<void> => {
    const { id, pid } = worker;
    try {
      const question = { limitMs: LIMIT_MS, ...questionFor(worker) };
      const answer = await ask(worker, question);
      const isTurnedDown = question.body !== undefined && (answer.status === 400 || answer.status === 404);
      if (answer.status !== 200 && !isTurnedDown)
        throw new Error(complaintIn(answer) ?? `it answered ${answer.status}`);
      round.heard.push({ ...answer, id, pid, body: answer.body as Body });
    } catch (error) {
      // It has closed its endpoint, or another process has its pid by now.
      if ((error as NodeJS.ErrnoException).code === 'ECONNREFUSED') roll.strike(id);
      else round.missed.push({ pid, problem: messageOf(error) });
    }
  };
  await Promise.all(roll.workers.map(askOne));
  round.heard.sort((a, b) => a.pid - b.pid);
  if (round.heard.length === 0) throw new Problem(502, `No worker answered. ${listed(round.missed)}`);
  return round;
}

const listed = (missed: readonly Missed[]): string =>
  missed.map(({ pid, problem }) => `Process ${pid}: ${problem}.`).join(' ');

export function sharedRoutes(roll: Roll): Routes {
  return {
    async 'GET /status'() {
      const { heard, missed } = await askAll<Status>(roll, () => ({ path: '/status' }));
      return mergedStatus(heard, missed);
    },
    async 'GET /traffic'({ query }) {
      const since = sinceOf(query);
      return mergedTracks((await askAll<Track[]>(roll, () => ({ path: `/traffic?since=${since}` }))).heard, since);
    },
    async 'GET /metrics'({ response }) {
      const { heard, missed } = await askAll<Scraped>(roll, () => ({ path: '/scraped' }));
      await sendMetrics(
        response,
        await mergedMetrics(roll, new Map(heard.map(({ id, body }) => [id, body])), missed.length),
      );
    },
    'GET /changes'({ request, response }) {
      const lastSeen = lastEventIdOf(request);
      const places = new Map<string, number>();
      streamChanges(response, async () => {
        const { heard } = await askAll<NamedChange[]>(roll, ({ id }) => ({
          path: `/history?since=${places.get(id) ?? 0}`,
        }));
        for (const { id, body } of heard) if (body.length > 0) places.set(id, body.at(-1)!.id);
        return mergedChanges(heard).filter(({ id }) => id > lastSeen);
      });
    },
    ...controlRoutes((path, body) => control(roll, path, body)),
  };
}

async function control(roll: Roll, path: string, body: unknown): Promise<unknown> {
  const question = { path, body, ...(path === '/drain' && { limitMs: Infinity }) };
  const { heard, missed } = await askAll<object>(roll, () => question);
  // A worker may lack the part or the node that the others have.
  const applied = heard.filter(({ status }) => status === 200);
  if (missed.length > 0) {
    const all = counted(heard.length + missed.length, 'worker');
    throw new Problem(502, `It was applied in ${applied.length} of ${all}. ${listed(missed)}`);
  }
  if (applied.length === 0) throw new Problem(heard[0]!.status, complaintIn(heard[0]!)!);
  const answer = merged(applied.map(({ body }) => body));
  return path === '/drain' ? answer : { ...answer, workers: applied.map(({ pid }) => pid) };
}

/** For a worker that cannot tell whether it shares its port. */
export function doubtingRoutes(watched: Watched, fault: unknown): Routes {
  return controlRoutes(async (path, body) => {
    await CONTROLS[path]!.apply(watched(), body);
    throw new Problem(
      502,
      `It was applied in process ${process.pid}, which cannot find other workers: ${messageOf(fault)}`,
    );
  });
}
