/** The names that a caller can give a call, by whatever way it enters a cluster. */
import { rule, type Rules, section, text } from '../config/options.js';

/** Empty text and `null` stand for none, since they are what a missing header gives. */
export type Id = string | number | null;

export const textOf = (id: Id | undefined): string | undefined => (id == null || id === '' ? undefined : String(id));

export interface CallLabels {
  /**
   * Calls of one route share a limit, a throttle and a record of failures. 1 to 200 characters. By default, an HTTP call's
   * route comes from its method and path, a gRPC call's is its method, and all calls of `run` share one.
   */
  route?: string;
  /**
   * Whose call it is. Tenants get fair shares in overload, and a 429 holds back this one's calls alone.
   * By default, that of the request being handled, or else none.
   */
  tenant?: Id;
  /** Calls with the same key go to the same node, while that has room. By default, none. */
  key?: Id;
}

const LABEL = text('text of 1 to 200 characters', /^.{1,200}$/s);

const ID = rule<Id>(
  'text or a number',
  (value) => value === null || typeof value === 'string' || Number.isFinite(value),
);

export const LABEL_RULES: Rules<CallLabels> = { route: LABEL, tenant: ID, key: ID };

const LABELS = section<CallLabels>(LABEL_RULES);

/**
 * Picks them out of another library's options for a request. They are never read from headers, which a service may pass
 * on from a stranger, who could then spend another tenant's quota.
 */
export function labelsIn(options: object): CallLabels | undefined {
  const { route, tenant, key } = options as CallLabels;
  return (route ?? tenant ?? key) === undefined ? undefined : LABELS.read({ route, tenant, key }, []);
}
