/** The endpoint to ask, from an address as people type it. */
import type { Target } from '../../admin/ask.js';
import { DEFAULT_ADMIN_PORT, tokenInEnvironment } from '../../admin/options.js';
import { readAddress } from '../../config/address.js';
import { LOOPBACK } from '../../config/endpoint.js';
import { named, UsageError } from '../../terminal/usage-error.js';

export function readTarget(typed: string = String(DEFAULT_ADMIN_PORT)): Target {
  const address = typed.trim().replace(/^:?(?=\d+$)/, `${LOOPBACK}:`);
  const { id, http } = named(() => readAddress(address, ['The argument']));
  if (http === undefined) throw new UsageError('The address must be a port, host:port, or an http or https URL');
  // What looks like the host and the path would be a user and a password.
  if (http.basePath.includes('@')) throw new UsageError('A "/" in a password must be written as %2F');
  const url = http.basePath.endsWith('/status') ? id.slice(0, -'/status'.length) : id;
  return { url, token: named(tokenInEnvironment), credentials: http.credentials };
}
