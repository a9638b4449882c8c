/** The headers and paths that clusters and guards exchange. docs/reference/wire.md describes them. */
import { crc32 } from 'node:zlib';
import { asLabel, type Tenant, TENANT_WEIGHT } from '../config/tenants.js';
import type { Outcome } from '../policy/outcomes.js';

export const REFUSED = 'weirgate-refused';
export const STATE = 'weirgate-state';
export const ATTEMPT = 'weirgate-attempt';
export const CRITICALITY = 'weirgate-criticality';
export const TIMEOUT = 'weirgate-timeout-ms';
export const TENANT = 'weirgate-tenant';
export const SEEN = 'weirgate-seen';
export const SERVICE = 'weirgate-service';

export const READY_PATH = '/_weirgate/ready';
export const LIVE_PATH = '/_weirgate/live';

/** A cluster closes a connection that has been idle this long. A draining guard counts on it. */
export const CLUSTER_IDLE_MS = 4000;

/** A header's value without its parameters, which are kept for later releases. */
export function bareValue(value: string): string {
  const end = value.indexOf(';');
  return (end < 0 ? value : value.slice(0, end)).trim();
}

export function keyword(value: string | undefined): string | undefined {
  return value === undefined ? undefined : bareValue(value).toLowerCase();
}

export function readMs(value: string): number | undefined {
  const digits = bareValue(value);
  return /^\d{1,15}(\.\d+)?$/.test(digits) ? Number(digits) : undefined;
}

export const tenantOnWire = ({ label, weight }: Tenant): string =>
  weight === undefined ? label : `${label};weight=${weight}`;

export function readTenant(value: string): Tenant | undefined {
  const id = bareValue(value);
  const weight = Number(/;\s*weight=([^;]+)/.exec(value)?.[1]);
  return id === '' ? undefined : { label: asLabel(id), weight: TENANT_WEIGHT.accepts(weight) ? weight : undefined };
}

/** `Retry-After` is in seconds or is a date. A date is set against the node's own `Date`, as clocks may differ. */
export function readRetryAfterMs(value: string | undefined, date: string | undefined): number | undefined {
  if (value === undefined) return undefined;
  if (/^\s*\d+(\.\d+)?\s*$/.test(value)) return Number(value) * 1000;
  if (!value.endsWith('GMT')) return undefined;
  const delayMs = Date.parse(value) - (date === undefined ? Date.now() : Date.parse(date));
  return Number.isNaN(delayMs) ? undefined : Math.max(0, delayMs);
}

export function outcomeOfRefusal(reason: string): Outcome {
  if (reason === 'tripped' || reason === 'draining' || reason === 'degraded') return reason;
  return reason === 'expired' ? 'cancelled' : 'overloaded';
}

export function outcomeOfStatus(status: number): Outcome {
  return status >= 500 ? 'failure' : status === 429 ? 'over-quota' : 'success';
}

/** A service's name in the form that a header can carry, whatever characters it has. */
export function serviceOnWire(name: string): string {
  return encodeURIComponent(Buffer.from(name).toString());
}

interface Believed {
  readonly refusal?: string | undefined;
  readonly notice?: 'draining' | 'tripped' | 'degraded' | undefined;
}

/**
 * A refusal speaks for one hop. A service may do its work, call another, and relay that one's refusal with its fields.
 * So they are believed only beside the token of this very attempt.
 */
export function believedIn(field: (name: string) => string | undefined, token: string | undefined): Believed {
  const echoed = field(ATTEMPT);
  if (echoed === undefined || bareValue(echoed) !== token) return {};
  const state = keyword(field(STATE));
  const notice = state === 'draining' || state === 'tripped' || state === 'degraded' ? state : undefined;
  return { refusal: keyword(field(REFUSED)) || undefined, notice };
}

/** What a guard's refusal says of the request, as digests, since it may be passed on to strangers. */
interface Seen {
  readonly target: string;
  readonly peer: string | undefined;
}

const digest = (text: string): string => crc32(text).toString(16);

export const targetDigest = (host: string, path: string): string => digest(host.toLowerCase() + path.split('?', 1)[0]!);

/** An IPv4 address as a dual-stack socket shows it is the same address. */
export const plainAddress = (address: string): string => address.replace(/^::ffff:(?=\d+\.)/, '');

export function peerDigest(address: string = '', port: number = 0): string {
  return digest(`${plainAddress(address)}:${port}`);
}

export function readSeen(value: string | undefined): Seen | undefined {
  if (value === undefined) return undefined;
  const [target = '', peer] = bareValue(value).split(' ');
  return { target, peer };
}

export function isToken(value: unknown): value is string {
  return typeof value === 'string' && /^[\x21-\x7e]{1,128}$/.test(value);
}

/** Adds to the object that it is given. */
export function withToken(headers: Record<string, string>, token: string | undefined): Record<string, string> {
  if (token !== undefined) headers[ATTEMPT] = token;
  return headers;
}

let tokenPrefix: string | undefined;
let tokens = 0;

/** A token need only differ from those of other attempts, in this process and in any other. It is no secret. */
export function freshToken(): string {
  tokenPrefix ??= Buffer.from(crypto.getRandomValues(new Uint8Array(9))).toString('base64url');
  return tokenPrefix + (tokens++).toString(36);
}
