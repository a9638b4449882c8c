/** What the demo's nodes and their callers agree on. */
export const HOST = '127.0.0.1';
export const WORKERS = 4;
export const SERVICE_MS = 40;
export const NODE_CALLS_PER_SECOND = callsPerSecondAt(SERVICE_MS);

export function callsPerSecondAt(serviceMs: number): number {
  return (WORKERS * 1000) / serviceMs;
}

/** How a node that is running behaves from now on. */
export interface Condition {
  readonly serviceMs: number;
  /** It answers every call with 500, at once. */
  readonly isBroken: boolean;
}

export const CHECKOUT = '/checkout';
export const BROWSE = '/browse';

export const SET_UPS = ['plain', 'weirgate'] as const;

export type SetUp = (typeof SET_UPS)[number];

export type PerSetUp<Value> = Readonly<Record<SetUp, Value>>;

export function perSetUp<Value>(valueFor: (setUp: SetUp) => Value): PerSetUp<Value> {
  return { plain: valueFor('plain'), weirgate: valueFor('weirgate') };
}
