/** A tenant's id may be a secret, such as an API key. So it becomes a label at once, and only that is kept, sent or shown. */
import { hash } from 'node:crypto';
import { byName, number, OptionError, rule, type Rule, withSchema } from './options.js';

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

export const TENANT_WEIGHTS_RULE: Rule<TenantWeights> = withSchema(
  WEIGHTS.schema,
  rule(
    WEIGHTS.allowed,
    (value) => WEIGHTS.accepts(value),
    (value, path) => {
      try {
        return WEIGHTS.read(value, path);
      } catch (error) {
        const { path: inner, problem } = error as OptionError;
        const id = inner[path.length];
        throw id === undefined
          ? error
          : new OptionError(path, `has a weight, for ${labelOf(String(id))}, that ${problem}`);
      }
    },
  ),
);
