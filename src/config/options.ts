/**
 * Rules that check options. They stand in for a schema library because loading one costs about 45 ms, twice what the
 * rest of the package costs to load.
 */
import { didYouMean } from '../text/did-you-mean.js';
import { shown } from '../text/shown.js';

export type OptionPath = readonly (string | number)[];

/** An option that is unknown, missing or out of range. */
export class OptionError extends TypeError {
  override readonly name = 'OptionError';
  /** The keys that lead to the option, such as `['throttle', 'k']`. */
  readonly path: OptionPath;
  readonly problem: string;

  constructor(path: OptionPath, problem: string) {
    const name = path.map((key, i) => (typeof key === 'number' ? `[${key}]` : i === 0 ? key : `.${key}`)).join('');
    super(`${name === '' ? 'The options' : `Option "${name}"`} ${problem}`);
    this.path = path;
    this.problem = problem;
  }
}

/** For options that stand below `path` in a larger whole, such as a cluster's in a config file. */
export function within<T>(path: OptionPath, read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw error instanceof OptionError ? new OptionError([...path, ...error.path], error.problem) : error;
  }
}

/** The part of JSON Schema that rules need. */
export interface Schema {
  readonly type?: 'object' | 'array' | 'string' | 'number' | 'integer' | 'boolean';
  readonly description?: string;
  readonly enum?: readonly unknown[];
  readonly minimum?: number;
  readonly maximum?: number;
  readonly items?: Schema;
  readonly properties?: Readonly<Record<string, Schema>>;
  readonly additionalProperties?: Schema | false;
  readonly required?: readonly string[];
  readonly anyOf?: readonly Schema[];
}

export interface Rule<T> {
  /** Completes "must be ...". */
  readonly allowed: string;
  /** Whether the value has the right form. What it holds is checked by `read`. */
  accepts(value: unknown): boolean;
  read(value: unknown, path: OptionPath): T;
  /** The form of its values, for those that a file can hold. `read` may ask for more. */
  readonly schema: Schema;
}

/** A rule for each key of an options type, so that the compiler keeps the two in step. */
export type Rules<T> = { readonly [Key in keyof T]-?: Rule<Exclude<T[Key], undefined>> };

/** About 24 days: the longest delay that a Node timer can hold. */
const MAX_MS = 2 ** 31 - 1;

export function rule<T>(
  allowed: string,
  accepts: (value: unknown) => boolean,
  convert: (value: never, path: OptionPath) => T = (value) => value,
): Rule<T> {
  return {
    allowed,
    accepts,
    schema: {},
    read(value, path) {
      if (!accepts(value)) throw new OptionError(path, `must be ${allowed}, but is ${shown(value)}`);
      return convert(value as never, path);
    },
  };
}

export function withSchema<T>(schema: Schema, inner: Rule<T>): Rule<T> {
  return { ...inner, schema: { description: inner.allowed, ...inner.schema, ...schema } };
}

/** Makes something else of what `inner` has read. */
export function converted<A, B>(inner: Rule<A>, convert: (value: A, path: OptionPath) => B): Rule<B> {
  return { ...inner, read: (value, path) => convert(inner.read(value, path), path) };
}

const isBetween = (value: unknown, min: number, max: number): value is number =>
  typeof value === 'number' && value >= min && value <= max;

export function range(
  allowed: string,
  minimum: number,
  maximum: number,
  type: 'number' | 'integer' = 'number',
): Rule<number> {
  const accepts = (value: unknown): boolean =>
    isBetween(value, minimum, maximum) && (type === 'number' || Number.isInteger(value));
  return withSchema({ type, minimum, maximum }, rule(allowed, accepts));
}

export const number = (min: number, max: number): Rule<number> => range(`a number from ${min} to ${max}`, min, max);

export const integer = (min: number, max: number): Rule<number> =>
  range(`a whole number from ${min} to ${max}`, min, max, 'integer');

export const milliseconds = (min: number, max: number = MAX_MS): Rule<number> =>
  range(`a number of milliseconds from ${min} to ${max}`, min, max);

export const fraction: Rule<number> = range('a number above 0, up to 1', Number.MIN_VALUE, 1);

export const flag: Rule<boolean> = withSchema(
  { type: 'boolean' },
  rule('true or false', (value) => typeof value === 'boolean'),
);

export const text = (allowed: string = 'text that is not empty', pattern: RegExp = /\S/): Rule<string> =>
  withSchema(
    { type: 'string' },
    rule(allowed, (value) => typeof value === 'string' && pattern.test(value)),
  );

export const callback = <T>(): Rule<T> => rule('a function', (value) => typeof value === 'function');

export const oneOf = <const T extends string>(choices: readonly T[]): Rule<T> =>
  withSchema(
    { type: 'string', enum: choices },
    rule(`one of ${choices.join(', ')}`, (value) => choices.includes(value as T)),
  );

export function list<T>(item: Rule<T>, min: number, max: number): Rule<readonly T[]> {
  const entries = rule(
    `a list of ${min} to ${max} entries, each ${item.allowed}`,
    (value) => Array.isArray(value) && isBetween(value.length, min, max),
    (values: unknown[], path) => Array.from(values, (value, index) => item.read(value, [...path, index])),
  );
  return withSchema({ type: 'array', items: item.schema }, entries);
}

/** One entry may stand where a list may. */
export function oneOrMore<T>(entry: Rule<T>, most: number, least: number = 1): Rule<readonly T[]> {
  const several = list(entry, least, most);
  const entries = rule(
    `${entry.allowed}, or a list of ${least} to ${most} such`,
    (value) => several.accepts(value) || entry.accepts(value),
    (value, path) => (Array.isArray(value) ? several.read(value, path) : [entry.read(value, path)]),
  );
  return withSchema({ anyOf: [entry.schema, several.schema] }, entries);
}

/** An object that holds things under names of the user's choice. */
export function byName<T>(what: string, item: Rule<T>, most: number): Rule<Readonly<Record<string, T>>> {
  const named = rule(
    `an object that holds each ${what} under its name`,
    (value) => Object.prototype.toString.call(value) === '[object Object]',
    (given: Record<string, unknown>, path) => {
      const entries = Object.entries(given);
      if (entries.length > most)
        throw new OptionError(path, `can hold up to ${most} entries, but has ${entries.length}`);
      return Object.fromEntries(entries.map(([name, each]) => [name, item.read(each, [...path, name])]));
    },
  );
  return withSchema({ type: 'object', additionalProperties: item.schema }, named);
}

export function either<A, B>(first: Rule<A>, second: Rule<B>): Rule<A | B> {
  const both = rule<A | B>(
    `${first.allowed}, or ${second.allowed}`,
    (value) => first.accepts(value) || second.accepts(value),
    (value, path) => (first.accepts(value) ? first.read(value, path) : second.read(value, path)),
  );
  return withSchema({ anyOf: [first.schema, second.schema] }, both);
}

export const orFalse = <T>(inner: Rule<T>): Rule<T | false> =>
  either(
    inner,
    withSchema(
      { type: 'boolean', enum: [false] },
      rule<false>('false', (value) => value === false),
    ),
  );

/** Reads an object into a copy that holds only the keys that were set. The caller's object is left as it was. */
export function section<T extends object>(rules: Rules<T>, required: readonly (keyof T & string)[] = []): Rule<T> {
  const known = rules as Record<string, Rule<unknown>>;
  const object = rule(
    'an object',
    (value) => typeof value === 'object' && value !== null && !Array.isArray(value),
    (given: Record<string, unknown>, path) => {
      const read: Record<string, unknown> = {};
      for (const key of Object.keys(given)) {
        const keyRule = Object.hasOwn(known, key) ? known[key] : undefined;
        if (keyRule === undefined) throw new OptionError([...path, key], unknownKey(key, Object.keys(known)));
        if (given[key] !== undefined) read[key] = keyRule.read(given[key], [...path, key]);
      }
      for (const key of required) {
        if (!(key in read)) throw new OptionError([...path, key], `is required, and must be ${rules[key].allowed}`);
      }
      return read as T;
    },
  );
  const properties = Object.fromEntries(Object.entries(known).map(([key, { schema }]) => [key, schema]));
  return withSchema({ type: 'object', properties, required, additionalProperties: false }, object);
}

function unknownKey(key: string, known: readonly string[]): string {
  return `is unknown.${didYouMean(key, known)} The options here are ${known.join(', ')}`;
}

/** For two options that bound each other. */
export function requireOrder(path: OptionPath, low: [string, number], high: [string, number]): void {
  if (low[1] <= high[1]) return;
  throw new OptionError([...path, high[0]], `must be at least ${low[0]} (${low[1]}), but is ${high[1]}`);
}
