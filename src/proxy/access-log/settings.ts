import { converted, either, list, oneOf, type Rule, section, text } from '../../config/options.js';

/** Each may hold a secret, or name a person. */
const EXTRAS = ['path', 'query', 'client'] as const;

export interface AccessLogSettings {
  readonly file: string;
  readonly include?: readonly (typeof EXTRAS)[number][];
}

const FILE = text('the path of a file, or - for the standard output');

export const ACCESS_LOG_RULE: Rule<AccessLogSettings> = either(
  converted(FILE, (file) => ({ file })),
  section<AccessLogSettings>({ file: FILE, include: list(oneOf(EXTRAS), 0, EXTRAS.length) }, ['file']),
);
