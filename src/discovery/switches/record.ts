/** How a fleet switch is stored: one key and one small JSON record each. See docs/reference/switches.md. */
import { shown } from '../../text/shown.js';

export const OBSERVE_ONLY = 'observe-only';

export interface SwitchName {
  /** A feature's name, or `observe-only`. */
  readonly name: string;
  /** `undefined` for all services. */
  readonly service: string | undefined;
}

export interface SwitchRecord {
  readonly hold: 'on' | 'off';
  /** By the wall clock. `Infinity` if it lasts. */
  readonly until: number;
}

const VERSION = 1;
/** A ConfigMap's limit. */
export const MAX_KEY = 253;
const KEY = /^([\w-]+)(?:\.([\w-]+))?$/;
const TIME = /^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d))$/;

/** Only these characters are allowed in a ConfigMap's key. Any other byte becomes `_` and two hex digits. */
function escaped(name: string): string {
  return name.replace(/[^a-zA-Z\d-]+/g, (run) => Buffer.from(run).toString('hex').replace(/../g, '_$&'));
}

export function keyOf({ name, service }: SwitchName): string {
  return service === undefined ? escaped(name) : `${escaped(name)}.${escaped(service)}`;
}

export function recordText({ hold, until }: SwitchRecord): string {
  return JSON.stringify({ version: VERSION, hold, ...(until < Infinity && { until: new Date(until).toISOString() }) });
}

/** Throws an error that says what is wrong. Unknown fields are left for later releases. */
export function readSwitch(key: string, text: string): SwitchName & SwitchRecord {
  const fail = (problem: string): never => {
    throw new Error(`The switch ${shown(key)} ${problem}`);
  };
  const attempt = <T>(read: () => T, problem: string): T => {
    try {
      return read();
    } catch {
      return fail(problem);
    }
  };
  const notAKey = 'has a key that is not FEATURE or FEATURE.SERVICE, as "weirgate switch" spells them';
  const [name = '', service] = attempt(
    () =>
      KEY.exec(key)!
        .slice(1)
        .map((part) => part && decodeURIComponent(part.replaceAll('_', '%'))),
    notAKey,
  );
  if (keyOf({ name, service }) !== key) fail(notAKey);
  const record = attempt(() => JSON.parse(text.trim()) as Record<string, unknown> | null, 'is not JSON');
  const { version, hold, until = null } = record ?? {};
  if (version === undefined)
    fail(`has no version. A record is such as ${recordText({ hold: 'off', until: Infinity })}`);
  if (version !== VERSION) fail(`has version ${shown(version)}, and this release reads ${VERSION}`);
  if (hold !== 'on' && hold !== 'off') return fail(`must have a hold of "on" or "off", but has ${shown(hold)}`);
  if (until === null) return { name, service, hold, until: Infinity };
  const time = timeIn(until);
  if (Number.isNaN(time)) fail(`must end at a time such as "2030-01-31T12:00:00Z", but ends at ${shown(until)}`);
  return { name, service, hold, until: time };
}

/** A time with no zone would end at another moment on each machine, and `Date.parse` takes 30 February for March. */
function timeIn(until: unknown): number {
  const [, day, time] = (typeof until === 'string' && TIME.exec(until)) || [];
  return day !== undefined && new Date(day).toJSON()?.startsWith(day) ? Date.parse(`${day}T${time}`) : NaN;
}
