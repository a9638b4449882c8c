/** Puts the parser's complaints into words that say what to do. Errors are logged, so they hold no secret. */
import type { YAMLError } from 'yaml';
import { shown } from '../../text/shown.js';

const MAX_QUOTE = 300;
const INVALID = 'This is not valid YAML or JSON';
const SECRET_KEY = /passphrase|password|token/i;
const SECRET_VALUE = new RegExp(String.raw`(?<=(?:${SECRET_KEY.source})\W{1,3}).+`, 'i');
/** Such as a line of a private key. */
const BASE64 = /^[a-z\d+/=]{16,}$|[a-z\d+/=]{60,}/gi;
/** A variable, an IPv6 address or a wildcard, where YAML sees a map, a list or an alias. */
const NEEDS_QUOTES = /\$\{|\[[\da-f:.]{2,45}\]:\d|[\s[]\*(?![\w-])/i;

export function explainSyntax({ code, message }: YAMLError, line = ''): string {
  if (line.startsWith('```')) return `${INVALID}. Remove the lines of backticks, which belong to Markdown`;
  const typed = line.trim().replace(SECRET_VALUE, '...').replace(BASE64, '...');
  const quote = typed === '' ? '' : `. The line is ${shown(typed)}`;
  // The parser's own words may repeat the value.
  if (SECRET_VALUE.test(line)) return `${INVALID}. Check the indentation, and put the value in single quotes${quote}`;
  const hint = NEEDS_QUOTES.test(line)
    ? '. Put the value in quotes'
    : code === 'BLOCK_AS_IMPLICIT_KEY'
      ? '. Check the indentation, and quote text that has a colon'
      : '';
  return `${INVALID}: ${message.slice(0, MAX_QUOTE).replace(BASE64, '...')}${hint}${quote}`;
}

export function explainAlias(name: string, key: string): string {
  const alias = SECRET_KEY.test(key) ? 'This alias' : `The alias ${shown(name)}`;
  return `${alias} has no anchor before it. Text that starts with * needs quotes`;
}
