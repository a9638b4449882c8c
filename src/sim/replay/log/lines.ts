/** The formats that have a line for each request. Each line is read by itself, so a file may mix them. */
import { type Entry, type Fate, fateOf, routeOf } from './entry.js';
import { readDate } from './times.js';

type OurLine = Partial<
  Record<
    | 'time'
    | 'route'
    | 'outcome'
    | 'refused'
    | 'status'
    | 'waitMs'
    | 'durationMs'
    | 'timeoutMs'
    | 'attempts'
    | 'name'
    | 'cluster',
    unknown
  >
>;
type OurAttempt = Partial<Record<'node' | 'startMs', unknown>>;

const QUOTED = String.raw`"((?:[^"\\]|\\.)*)"`;
const COMMON = new RegExp(String.raw`\[(\d\d?/\w{3}/\d{4}:[^\]]{8,24})\]\s+${QUOTED}\s+(\d{3})\s+(?:\d+|-)(.*)`);
const REFERRER_AND_AGENT = new RegExp(String.raw`^\s+${QUOTED}\s+${QUOTED}`);
/** Istio puts three more fields after the flags, and the cluster after the node. */
const ENVOY = new RegExp(
  String.raw`\[(\d{4}-[^\]]{14,32})\]\s+${QUOTED}\s+(\d+)\s+\S+\s+(?:\S+\s+\S+\s+"[^"]*"\s+)?\d+\s+\d+\s+(\d+)\s+\S+(?:\s+"[^"]*"){4}\s+"([^"]*)"(?:\s+((?:in|out)bound\|\S+))?`,
);
const NAMED_SECONDS = /\b(?:rt|request_time)[=:]"?(\d+\.\d+)/;
/** With three decimals, where `$gzip_ratio` has two, and far fewer digits than `$msec`. */
const SECONDS = /\s"?(\d{1,6}\.\d{3})"?(?=\s|$)/;
/** Just two of them are Apache's bytes in and out. */
const WHOLE_NUMBER = /^(?!\s+\d+\s+\d+\s*$).*\s(\d+)\s*$/;
const FOR_LOAD = new Set<unknown>(['overloaded', 'busy', 'queue-full', 'throttled']);

/** Gives nothing for a line in none of them. */
export function readLine(line: string): Entry | undefined {
  const entry = (line.endsWith('}') ? ours(line) : undefined) ?? common(line) ?? envoy(line);
  return entry !== undefined && Number.isFinite(entry.timeMs) ? entry : undefined;
}

function routeIn(requestLine: string): string {
  const [method = '', target = ''] = requestLine.split(' ', 2);
  return /^[A-Z]{1,20}$/.test(method) ? routeOf(method, target) : '*';
}

/** nginx logs when a request ended, and its time in seconds. Apache logs when it came, and a whole number. */
function common(line: string): Entry | undefined {
  const [, time, request, status, more] = COMMON.exec(line) ?? [];
  if (time === undefined) return undefined;
  const rest = more!.replace(REFERRER_AND_AGENT, '');
  const seconds = (NAMED_SECONDS.exec(rest) ?? SECONDS.exec(rest))?.[1];
  const whole = seconds === undefined ? WHOLE_NUMBER.exec(rest)?.[1] : undefined;
  return {
    format: 'nginx or Apache',
    timeMs: readDate(time),
    isEnd: seconds !== undefined,
    route: routeIn(request!),
    fate: fateOf(Number(status)),
    duration: seconds === undefined ? (whole === undefined ? undefined : Number(whole)) : 1000 * Number(seconds),
    lacksUnit: whole !== undefined,
  };
}

function envoy(line: string): Entry | undefined {
  const [, time, request, status, duration, node, cluster] = ENVOY.exec(line) ?? [];
  if (time === undefined) return undefined;
  return {
    format: 'Envoy',
    timeMs: readDate(time),
    route: routeIn(request!),
    // Its line for a plain TCP connection has no request.
    fate: request!.startsWith('- ') ? 'tunnel' : fateOf(Number(status)),
    duration: Number(duration),
    node: node === '-' ? undefined : node,
    cluster,
  };
}

const isTime = (value: unknown): value is number => typeof value === 'number' && value >= 0 && value < Infinity;

const textOrNothing = (value: unknown): string | undefined => (typeof value === 'string' ? value : undefined);

function ours(line: string): Entry | undefined {
  let record: OurLine;
  try {
    // A container's runtime may have put its own fields in front.
    record = JSON.parse(line.slice(line.indexOf('{'))) as OurLine;
  } catch {
    return undefined;
  }
  const { time, route, durationMs, timeoutMs, attempts } = record;
  if (typeof time !== 'string' || typeof route !== 'string' || !isTime(durationMs)) return undefined;
  const last = Array.isArray(attempts) ? (attempts.at(-1) as OurAttempt | null) : undefined;
  // A guard makes no attempts, and is the node itself.
  const waitMs = Math.min(durationMs, [last?.startMs, record.waitMs].find(isTime) ?? 0);
  return {
    format: 'weirgate',
    timeMs: readDate(time),
    route,
    fate: fateIn(record),
    duration: durationMs,
    waitMs,
    node: textOrNothing(last?.node),
    listener: textOrNothing(record.name),
    cluster: textOrNothing(record.cluster),
    timeoutMs: isTime(timeoutMs) ? timeoutMs : undefined,
  };
}

function fateIn({ outcome, refused, status }: OurLine): Fate {
  if (outcome === 'overloaded' || FOR_LOAD.has(refused)) return 'shed';
  if (outcome === 'refused') return 'refused';
  if (outcome === 'timeout' || outcome === 'cancelled') return 'abandoned';
  const fate = fateOf(typeof status === 'number' ? status : 200);
  return outcome === 'failure' && fate === 'served' && !(Number(status) >= 400) ? 'failed' : fate;
}
