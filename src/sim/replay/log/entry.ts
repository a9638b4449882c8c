/** One request, as any format tells of it. */
import { routeNameOf } from '../../../policy/queue/route-table.js';

/** `failed` is the handler's own error. `shed` is known to be overload, and the next two look like it. */
export const FATES = ['served', 'failed', 'shed', 'refused', 'abandoned', 'tunnel'] as const;

export type Fate = (typeof FATES)[number];

export interface Entry {
  readonly format: string;
  readonly timeMs: number;
  /** Whether its time is when it ended, and not when it came. */
  readonly isEnd?: boolean;
  readonly route: string;
  readonly fate: Fate;
  /** How long its caller waited. */
  readonly duration: number | undefined;
  /** Set if the log does not say in what unit that is. Otherwise it is in milliseconds. */
  readonly lacksUnit?: boolean;
  /** The part of that before it reached its last node, where the log tells. */
  readonly waitMs?: number;
  readonly node?: string | undefined;
  /** The proxy's listener or the guard, and the cluster that it went to. */
  readonly listener?: string | undefined;
  readonly cluster?: string | undefined;
  readonly timeoutMs?: number | undefined;
}

export const UNIT_MS = { s: 1000, ms: 1, us: 0.001 } as const;

export type Unit = keyof typeof UNIT_MS;

const BY_STATUS: Readonly<Record<number, Fate>> = {
  0: 'abandoned',
  101: 'tunnel',
  408: 'abandoned',
  499: 'abandoned',
  502: 'refused',
  503: 'refused',
  504: 'abandoned',
};

export const fateOf = (status: number): Fate => BY_STATUS[status] ?? (status >= 500 ? 'failed' : 'served');

export function routeOf(method: string, target: string): string {
  return routeNameOf({ method, path: target.replace(/^\w+:\/\/[^/]*|[?#].*/gs, '') });
}
