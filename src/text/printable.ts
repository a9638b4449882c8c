import { withoutAddressSecrets } from './secrets.js';

/** Control characters, line separators, and the marks that reverse the direction of the text around them. */
const UNPRINTABLE = /[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu;

/** Spells out what a terminal would obey or a page would hide, in the escapes that JSON uses. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

const MAX_MESSAGE = 500;

/**
 * For errors that others made, which may quote a URL with its password or its token. Their text has no structure, and
 * without it a failed probe could not say why, so each word that is a URL is shown as any other address is.
 */
export function messageOf(error: unknown): string {
  // A failed connection to a name with several addresses has a code, but an empty message.
  const whole =
    error instanceof Error ? error.message || ((error as { code?: string }).code ?? error.name) : textOf(error);
  const words = whole.slice(0, 10 * MAX_MESSAGE).split(/(["')]?\s)/);
  const safe = words.map((word) => (word.includes('://') ? withoutAddressSecrets(word) : word)).join('');
  return safe.length > MAX_MESSAGE ? `${safe.slice(0, MAX_MESSAGE)}...` : safe;
}

/** For where only words can go, such as a log's line. */
export function messageWithCause(error: Error): string {
  return error.cause === undefined ? messageOf(error) : `${messageOf(error)}: ${messageOf(error.cause)}`;
}

function textOf(value: unknown): string {
  return typeof value === 'object' && value !== null ? 'an object that is no Error' : String(value);
}
