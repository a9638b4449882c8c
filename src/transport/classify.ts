/** A server's own say on how much a request matters and whose it is, and on whether its caller's claims count. */
import { CRITICALITIES, type Criticality, DEFAULT_CRITICALITY, grantedClaim } from '../policy/criticality.js';
import { callback, either, flag, type Rules } from '../config/options.js';
import { labelOf, type Tenant } from '../config/tenants.js';
import { askHook } from '../runtime/hooks.js';
import { keyword, readTenant } from './wire.js';

export interface ClassifyHooks<Head> {
  /** Gives a request its criticality, from its head. By default, and where it returns `undefined`, that is `critical`. */
  classify?: (head: Head) => Criticality | undefined;
  /** Says whose request it is, so that tenants get fair shares in overload. By default, all requests have one share. */
  tenant?: (head: Head) => string | number | readonly string[] | undefined;
  /**
   * Whether a caller may raise its request's criticality and name its tenant, and whether the handler's calls inherit its
   * deadline. Any caller may lower the criticality, and have its request refused past its deadline. Default `false`.
   */
  trust?: boolean | ((head: Head) => boolean);
}

export function hookRules<Head>(): Rules<ClassifyHooks<Head>> {
  return { classify: callback(), tenant: callback(), trust: either(flag, callback<(head: Head) => boolean>()) };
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

const ID = {
  allowed: 'text or a number',
  accepts: (value: unknown) => typeof value === 'string' || typeof value === 'number' || Array.isArray(value),
};

/** A trusted caller knows best on whose behalf it calls. Only such a claim may stay in the request. */
export function tenantOf<Head>(
  hooks: ClassifyHooks<Head>,
  head: Head,
  claim: string | undefined,
  dropClaim: () => void,
): Tenant | undefined {
  const granted = claim !== undefined && isTrusted(hooks, head) ? readTenant(claim) : undefined;
  if (granted !== undefined) return granted;
  if (claim !== undefined) dropClaim();
  if (hooks.tenant === undefined) return undefined;
  const id = String(askHook<Head, string>(hooks.tenant, 'tenant', head, ID) ?? '');
  return id === '' ? undefined : { label: labelOf(id) };
}
