/** How an error quotes a value that it was given. */

const MAX_SHOWN = 80;

/** Errors are logged, and a key or a URL may have been put under any option. So this leaves their secrets out. */
export function shown(value: unknown): string {
  if (typeof value === 'string') {
    if (value.includes('-----BEGIN ')) return 'PEM text';
    const safe = withoutCredentials(value);
    const short = safe.length > MAX_SHOWN ? `${safe.slice(0, MAX_SHOWN)}...` : safe;
    return JSON.stringify(short.replace(/(:\/\/[^?\s]*?(?:\?|[&#;](?=\w+=))).+/s, '$1...'));
  }
  if (Array.isArray(value)) return value.length === 0 ? 'an empty list' : `a list of ${value.length}`;
  if (typeof value === 'function') return 'a function';
  return typeof value === 'object' && value !== null ? 'an object' : String(value);
}

/** A password may hold any character, so everything up to the last `@` goes. */
function withoutCredentials(text: string): string {
  const end = text.lastIndexOf('@');
  if (end < 0) return text;
  const scheme = text.lastIndexOf('://', end) < 0 ? undefined : text.indexOf('://');
  const start = scheme === undefined ? text.lastIndexOf(' ', text.indexOf('@')) + 1 : scheme + '://'.length;
  // Either the "?" is in a password or the "@" is in a token, so neither side is safe to show.
  if (scheme !== undefined && text.slice(start, end).includes('?')) return `${text.slice(0, start)}...`;
  const hasCredentials = scheme !== undefined || /^[^/:]+:/.test(text.slice(start, end));
  return hasCredentials ? `${text.slice(0, start)}...${text.slice(end)}` : text;
}
