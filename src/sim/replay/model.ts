/** The fleet and the work that a log stands for. What the log does not show and the user has not given, it assumes. */
import type { Random } from '../../policy/clock.js';
import { counted, timeSpan } from '../../text/numbers.js';
import { normal } from '../random.js';
import { MAX } from '../scenario-size.js';
import { heaviestSpan, indicesWhere, meanOf, quantileOf } from './numbers.js';
import type { Trace } from './trace.js';
import { Crowding } from './workers.js';

export interface Given {
  readonly nodes?: number | undefined;
  readonly workers?: number | undefined;
  readonly timeoutMs?: number | undefined;
  readonly serviceMs?: number | undefined;
}

export interface Fleet {
  readonly nodes: number;
  /** Of each node. */
  readonly workers: number;
  /** The mean work of a request. */
  readonly serviceMs: number;
  readonly timeoutMs: number;
}

export interface Model extends Fleet {
  /** Each request's work, without the time that it spent in a queue. */
  readonly workMs: Float32Array;
}

const USUAL = { nodes: 3, timeoutMs: 10_000, serviceMs: 50, spread: 0.5 };
const MIN_WORK_MS = 0.05;
const MINUTE_MS = 60_000;
const MAX_TIMEOUT_MS = 600_000;
/** Fewer callers that left say nothing of the others' patience. */
const ABANDONED = { count: 20, share: 0.01 };

export const capacityOf = ({ nodes, workers, serviceMs }: Fleet): number => (1000 * nodes * workers) / serviceMs;

export function modelOf(trace: Trace, given: Given, random: Random, assumed: string[]): Model {
  const crowding = new Crowding(trace);
  const nodes = given.nodes ?? nodesOf(trace, assumed);
  const hasDurations = crowding.timed.length > 0 && given.serviceMs === undefined;
  let workers = given.workers;
  let workMs: Float32Array;
  if (hasDurations) {
    workers ??= fittedWorkers(crowding, nodes, assumed);
    workMs = loggedWork(trace, crowding, nodes * workers, random, assumed);
  } else {
    const meanMs = given.serviceMs ?? USUAL.serviceMs;
    if (given.serviceMs === undefined)
      assumed.push(
        `No served request in the log has a duration, so a request takes ${timeSpan(meanMs)} on average (--service-time).`,
      );
    const { spread } = USUAL;
    workMs = new Float32Array(trace.length).map(() => meanMs * Math.exp(spread * normal(random) - spread ** 2 / 2));
    workers ??= roomyWorkers(trace, meanMs, nodes, assumed);
  }
  const timeoutMs = given.timeoutMs ?? timeoutOf(trace, workMs, assumed);
  const tooLong = workMs.filter((ms) => ms >= timeoutMs).length;
  if (tooLong > 0)
    assumed.push(
      `${counted(tooLong, 'request')} took longer than the timeout with no queue, and time out in every replay.`,
    );
  return { nodes, workers, timeoutMs, workMs, serviceMs: workMs.reduce((sum, ms) => sum + ms, 0) / trace.length };
}

/** The most that were in use at one time, since a deploy replaces them. */
function nodesOf({ log }: Trace, assumed: string[]): number {
  const spans = [...log.nodes.values()];
  const inUseAt = (ms: number): number => spans.filter(({ fromMs, toMs }) => fromMs <= ms && ms <= toMs).length;
  const nodes = Math.min(MAX.nodes, Math.max(0, ...spans.map(({ fromMs }) => inUseAt(fromMs))));
  assumed.push(
    nodes === 0
      ? `The log names no nodes, so there are ${USUAL.nodes} (--nodes).`
      : `The log shows ${counted(nodes, 'node')}, taken to be alike (--nodes).`,
  );
  return nodes || USUAL.nodes;
}

function fittedWorkers(crowding: Crowding, nodes: number, assumed: string[]): number {
  const fitted = crowding.fit();
  const workers = fitted === undefined ? Math.ceil(crowding.peak / nodes) : Math.max(1, Math.round(fitted / nodes));
  const each = `works on ${counted(workers, 'request')} at once (--workers)`;
  assumed.push(
    fitted === undefined
      ? `The log never shows the fleet full, so a node ${each}, which its peak needed. If it can do more, the fleet lasts longer than shown here.`
      : `To judge by when the log shows the fleet full, a node ${each}.`,
  );
  return workers;
}

function roomyWorkers({ arrivalsMs }: Trace, serviceMs: number, nodes: number, assumed: string[]): number {
  const lengthMs = Math.max(1000, Math.min(MINUTE_MS, arrivalsMs.at(-1)!));
  const busy = (heaviestSpan(arrivalsMs, lengthMs).weight * serviceMs) / lengthMs;
  const workers = Math.ceil((2 * busy) / nodes);
  assumed.push(
    `A node works on ${counted(workers, 'request')} at once (--workers), so that the busiest minute needs half of the fleet or less. That is a guess, and the answers depend on it.`,
  );
  return workers;
}

/** A request that was not served takes as long as a served one of its route. */
function loggedWork(
  trace: Trace,
  { timed, inside }: Crowding,
  workers: number,
  random: Random,
  assumed: string[],
): Float32Array {
  const workMs = new Float32Array(trace.length);
  for (const i of timed) workMs[i] = Math.max(MIN_WORK_MS, trace.atNodeMsOf(i) / Math.max(1, inside[i]! / workers));
  const byRoute = timed.toSorted((a, b) => trace.routeOf(a) - trace.routeOf(b));
  const runs = new Map<number, Uint32Array>();
  for (let first = 0, end = 1; first < byRoute.length; end++) {
    const route = trace.routeOf(byRoute[first]!);
    if (end < byRoute.length && trace.routeOf(byRoute[end]!) === route) continue;
    runs.set(route, byRoute.subarray(first, end));
    first = end;
  }
  const unknown = indicesWhere(trace.length, (i) => workMs[i] === 0);
  for (const i of unknown) {
    const like = runs.get(trace.routeOf(i)) ?? timed;
    workMs[i] = workMs[like[Math.floor(random() * like.length)]!]!;
  }
  const lost = unknown.filter((i) => trace.fateOf(i) !== 'failed').length;
  if (lost > 0)
    assumed.push(
      `${counted(lost, 'request')} with no duration of their own, as after a refusal, take as long as others of their route.`,
    );
  return workMs;
}

function timeoutOf(trace: Trace, workMs: Float32Array, assumed: string[]): number {
  const medianOf = (indices: Uint32Array, valueOf: (i: number) => number): number =>
    quantileOf(Float32Array.from(indices, valueOf), 0.5);
  const stated =
    medianOf(
      indicesWhere(trace.length, (i) => trace.timeoutMsOf(i) > 0),
      (i) => trace.timeoutMsOf(i),
    ) || Infinity;
  const left = indicesWhere(trace.length, (i) => trace.fateOf(i) === 'abandoned' && trace.durationMsOf(i) > 0);
  const patience = medianOf(left, (i) => trace.durationMsOf(i));
  // If many others waited longer for their answer, those who left had other reasons.
  const served = indicesWhere(trace.length, (i) => trace.fateOf(i) === 'served');
  const isTimeout =
    left.length >= Math.max(ABANDONED.count, ABANDONED.share * trace.length) &&
    meanOf(served, (i) => Number(trace.durationMsOf(i) > 1.1 * patience)) < ABANDONED.share;
  const logged = Math.min(stated, isTimeout ? patience : Infinity);
  const timeoutMs = Math.ceil(
    Math.min(MAX_TIMEOUT_MS, logged < Infinity ? logged : Math.max(USUAL.timeoutMs, 2 * quantileOf(workMs, 0.999))),
  );
  assumed.push(
    `A caller waits ${timeSpan(timeoutMs)}${logged < Infinity ? ', as the log shows' : ''}, and does not ask again (--timeout).`,
  );
  return timeoutMs;
}
