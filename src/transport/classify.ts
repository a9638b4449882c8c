/** A server's own say on how much a request matters, and on whether its caller's claim counts, in any protocol. */
import { CRITICALITIES, type Criticality, DEFAULT_CRITICALITY, grantedClaim } from '../policy/criticality.js';
import { callback, either, flag, type Rules } from '../config/options.js';
import { askHook } from '../runtime/hooks.js';
import { keyword } from './wire.js';

export interface ClassifyHooks<Head> {
  /** Gives a request its criticality, from its head. By default, and where it returns `undefined`, that is `critical`. */
  classify?: (head: Head) => Criticality | undefined;
  /**
   * Whether a caller may raise its request's criticality, and whether the handler's calls inherit its deadline. Any caller
   * may lower the one, and have its request refused once the other has passed. Default `false`.
   */
  trust?: boolean | ((head: Head) => boolean);
}

export function hookRules<Head>(): Rules<ClassifyHooks<Head>> {
  return { classify: callback(), trust: either(flag, callback<(head: Head) => boolean>()) };
}

export function isTrusted<Head>({ trust = false }: ClassifyHooks<Head>, head: Head): boolean {
  return typeof trust === 'boolean' ? trust : askHook(trust, 'trust', head, [true, false]) === true;
}

/** `granted` is the claim, if it counts. Only that may stay in the request, which a handler may pass on. */
export function classified<Head>(
  hooks: ClassifyHooks<Head>,
  head: Head,
  claim: string | undefined,
  known?: Criticality,
): { readonly criticality: Criticality; readonly granted: Criticality | undefined } {
  const { classify } = hooks;
  const own = known ?? (classify && askHook(classify, 'classify', head, CRITICALITIES)) ?? DEFAULT_CRITICALITY;
  if (claim === undefined) return { criticality: own, granted: undefined };
  const granted = grantedClaim(keyword(claim), own, () => isTrusted(hooks, head));
  return { criticality: granted ?? own, granted };
}
