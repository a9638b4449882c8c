import { once } from 'node:events';
import type { AddressInfo, Server } from 'node:net';
import { type Endpoint, formatEndpoint } from '../config/endpoint.js';
import { OptionError, type OptionPath } from '../config/options.js';

const REASONS: Record<string, string> = {
  EADDRINUSE: 'that port is taken',
  EACCES: 'this user may not use that port',
  EADDRNOTAVAIL: 'this machine has no such address',
  ENOTFOUND: 'that host name is unknown',
};

/** Returns where it listens. A failure is a mistake in the option at `path`. */
export async function listen(server: Server, endpoint: Endpoint, path: OptionPath): Promise<Endpoint> {
  try {
    // The system cuts the backlog down to its own limit. Node's default of 511 drops connections in a surge.
    await once(server.listen({ ...endpoint, backlog: 65_535 }), 'listening');
  } catch (error) {
    const { code = '', message } = error as NodeJS.ErrnoException;
    throw new OptionError(path, `is ${formatEndpoint(endpoint)}, but ${REASONS[code] ?? message}`);
  }
  const { address, port } = server.address() as AddressInfo;
  return { host: address, port };
}
