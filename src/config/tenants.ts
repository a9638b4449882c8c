/** A tenant's id may be a secret, such as an API key. So it becomes a label at once, and only that is kept, sent or shown. */
import { hash } from 'node:crypto';
import { byName, number, OptionError, type Rule } from './options.js';

const DIGITS = 12;
const MAX_SHOWN = 4;
const LABEL = new RegExp(`^[\\da-f]{${DIGITS}}-[\\w.]{0,${MAX_SHOWN}}$`);
const MAX_WEIGHTS = 10_000;

/** The start of the id's SHA-256, and the last few characters of the id, never more than half. */
export function labelOf(id: string): string {
  const shown = id.slice(id.length - Math.min(MAX_SHOWN, Math.floor(id.length / 2)));
  return `${hash('sha256', id).slice(0, DIGITS)}-${shown.replace(/\W/g, '.')}`;
}

/** For what a caller has passed on: a label from weirgate, or an id from anything else. */
export const asLabel = (claim: string): string => (LABEL.test(claim) ? claim : labelOf(claim));

export interface Tenant {
  readonly label: string;
  /** Where somebody has given it one. */
  readonly weight?: number | undefined;
}

export const TENANT_WEIGHT: Rule<number> = number(0.001, 1000);

export type TenantWeights = Readonly<Record<string, number>>;

const WEIGHTS = byName("tenant's weight", TENANT_WEIGHT, MAX_WEIGHTS);

/** Its errors show nothing of what was given, where an id may stand in any place. */
export const TENANT_WEIGHTS_RULE: Rule<TenantWeights> = {
  ...WEIGHTS,
  read(value, path) {
    if (!WEIGHTS.accepts(value))
      throw new OptionError(path, "must be a plain object with a weight under each tenant's id");
    const [id] = Object.entries(value as object).find(([, weight]) => !TENANT_WEIGHT.accepts(weight)) ?? [];
    if (id === undefined) return WEIGHTS.read(value, path);
    throw new OptionError(path, `has a weight, for ${labelOf(id)}, that must be ${TENANT_WEIGHT.allowed}`);
  },
};
