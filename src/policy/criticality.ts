/** From the most important to the least. The last is refused first. */
export const CRITICALITIES = ['critical-plus', 'critical', 'sheddable-plus', 'sheddable'] as const;

export type Criticality = (typeof CRITICALITIES)[number];

export const DEFAULT_CRITICALITY: Criticality = 'critical';
const DEFAULT_RANK = CRITICALITIES.indexOf(DEFAULT_CRITICALITY);

export function isCriticality(value: unknown): value is Criticality {
  return CRITICALITIES.includes(value as Criticality);
}

/** 0 for the most important. */
export function rankOf(criticality: Criticality): number {
  return criticality === DEFAULT_CRITICALITY ? DEFAULT_RANK : CRITICALITIES.indexOf(criticality);
}

/** A caller may always lower its request's criticality, and raise it only if it is trusted. */
export function grantedClaim(claim: unknown, given: Criticality, isTrusted: () => boolean): Criticality | undefined {
  return isCriticality(claim) && (rankOf(claim) >= rankOf(given) || isTrusted()) ? claim : undefined;
}

export function perCriticality<T>(make: (criticality: Criticality) => T): Record<Criticality, T> {
  return Object.fromEntries(CRITICALITIES.map((each) => [each, make(each)])) as Record<Criticality, T>;
}
