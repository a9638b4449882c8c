/** How an error quotes a value that it was given. */
import { withoutAddressSecrets } from './secrets.js';

const MAX_SHOWN = 80;

/** Errors are logged, and a key or a URL may have been put under any option. So this leaves their secrets out. */
export function shown(value: unknown): string {
  if (typeof value === 'string') {
    if (value.includes('-----BEGIN ')) return 'PEM text';
    const safe = withoutAddressSecrets(value);
    return JSON.stringify(safe.length > MAX_SHOWN ? `${safe.slice(0, MAX_SHOWN)}...` : safe);
  }
  if (Array.isArray(value)) return value.length === 0 ? 'an empty list' : `a list of ${value.length}`;
  if (typeof value === 'function') return 'a function';
  return typeof value === 'object' && value !== null ? 'an object' : String(value);
}
