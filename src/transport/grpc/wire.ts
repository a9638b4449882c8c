/** gRPC as it stands on HTTP/2, for those who have no grpc-js. docs/reference/grpc.md has the table of statuses. */
import type { Pulse } from '../../cluster/nodes/heartbeats.js';
import type { Outcome } from '../../policy/outcomes.js';
import { bareValue, SERVICE, serviceOnWire, STATE } from '../wire.js';

export const GRPC_TYPE = 'application/grpc';
export const GRPC_STATUS = 'grpc-status';
export const GRPC_MESSAGE = 'grpc-message';
export const GRPC_TIMEOUT = 'grpc-timeout';
export const PUSHBACK = 'grpc-retry-pushback-ms';

export const CODE = {
  OK: 0,
  CANCELLED: 1,
  UNKNOWN: 2,
  DEADLINE_EXCEEDED: 4,
  RESOURCE_EXHAUSTED: 8,
  UNIMPLEMENTED: 12,
  INTERNAL: 13,
  UNAVAILABLE: 14,
  DATA_LOSS: 15,
} as const;

/** The node's timer and ours run out together, and either may be heard first. */
export const DEADLINE_SLACK_MS = 20;

/** gRPC-Web is another protocol, with its status in the body. */
export const isGrpcType = (type: string | undefined): boolean =>
  type !== undefined && /^application\/grpc($|[+;])/i.test(type);

/** A status that is missing or unreadable counts as `UNKNOWN`. */
export const readCode = (value: string | undefined): number =>
  value !== undefined && /^\d{1,9}$/.test(value) ? Number(value) : CODE.UNKNOWN;

/** A `CANCELLED` that we did not ask for is a stream that the node reset. */
const FAILURES = new Set<number>([
  CODE.CANCELLED,
  CODE.UNKNOWN,
  CODE.DEADLINE_EXCEEDED,
  CODE.INTERNAL,
  CODE.UNAVAILABLE,
  CODE.DATA_LOSS,
]);

export function outcomeOfCode(code: number): Outcome {
  return FAILURES.has(code) ? 'failure' : code === CODE.RESOURCE_EXHAUSTED ? 'over-quota' : 'success';
}

export const codeOfRefusal = (reason: string): number =>
  reason === 'expired' ? CODE.DEADLINE_EXCEEDED : CODE.UNAVAILABLE;

/** `Infinity` forbids a retry, which is what a negative or unreadable value means. */
export function readPushbackMs(value: string | undefined): number | undefined {
  return value === undefined ? undefined : /^\s*\d{1,10}\s*$/.test(value) ? Number(value) : Infinity;
}

const UNIT_MS: Record<string, number> = { H: 3_600_000, M: 60_000, S: 1000, m: 1, u: 1e-3, n: 1e-6 };
const MAX_TIMEOUT_VALUE = 99_999_999;

export function readGrpcTimeoutMs(value: string | undefined): number | undefined {
  return value !== undefined && /^\d{1,8}[HMSmun]$/.test(value) ? parseInt(value) * UNIT_MS[value.at(-1)!]! : undefined;
}

/** In the finest unit, from milliseconds up, that eight digits can hold. */
export function grpcTimeoutOnWire(ms: number): string {
  const unit = ['m', 'S', 'M'].find((each) => ms / UNIT_MS[each]! <= MAX_TIMEOUT_VALUE) ?? 'H';
  return `${Math.max(1, Math.ceil(ms / UNIT_MS[unit]!))}${unit}`;
}

export const HEALTH_SERVICE = '/grpc.health.v1.Health/';
export const HEALTH_CHECK = `${HEALTH_SERVICE}Check`;
export const HEALTH = { SERVING: 1, NOT_SERVING: 2, SERVICE_UNKNOWN: 3 } as const;

/** Its one field is number 1, a varint. */
export const healthAnswer = (status: number): Buffer => Buffer.of(0x08, status);

/** A message as a stream carries it: after a flag for compression, and its length. */
export function framed(message: Buffer): Buffer {
  const prefix = Buffer.alloc(5);
  prefix.writeUInt32BE(message.length, 1);
  return Buffer.concat([prefix, message]);
}

/** What a health check's answer says. `service` is the name that the node's guard must give. */
export function pulseOfHealth(
  code: number,
  isServing: boolean,
  field: (name: string) => string | undefined,
  service: string | undefined,
): Pulse {
  if (code === CODE.UNAVAILABLE || code === CODE.CANCELLED) return 'lost';
  const name = field(SERVICE);
  if (service !== undefined && (name === undefined || bareValue(name) !== serviceOnWire(service)))
    return 'other-service';
  // Any other status, such as UNIMPLEMENTED, comes from a server that is alive.
  if (code !== CODE.OK) return 'unguarded';
  if (isServing) return 'ready';
  return name === undefined ? 'unready' : field(STATE) === 'draining' ? 'draining' : 'starting';
}
