/** The names that a caller can give a call, by whatever way it enters a cluster. */
import { type Rules, section, text } from '../config/options.js';

export interface CallLabels {
  /**
   * Calls of one route share a limit, a throttle and a record of failures. 1 to 200 characters. By default, an HTTP call's
   * route comes from its method and path, a gRPC call's is its method, and all calls of `run` share one.
   */
  route?: string;
  /** Whose quota the call uses. A 429 then holds back this tenant's calls alone. 1 to 200 characters. By default, none. */
  tenant?: string;
}

const LABEL = text('text of 1 to 200 characters', /^.{1,200}$/s);

export const LABEL_RULES: Rules<CallLabels> = { route: LABEL, tenant: LABEL };

const LABELS = section<CallLabels>(LABEL_RULES);

/**
 * Picks them out of another library's options for a request. They are never read from headers, which a service may pass
 * on from a stranger, who could then spend another tenant's quota.
 */
export function labelsIn(options: object): CallLabels | undefined {
  const { route, tenant } = options as CallLabels;
  return route === undefined && tenant === undefined ? undefined : LABELS.read({ route, tenant }, []);
}
