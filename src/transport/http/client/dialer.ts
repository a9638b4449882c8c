/** Opens sockets to nodes: plain or TLS, directly or through an egress proxy. */
import { request } from 'node:http';
import type { Socket } from 'node:net';
import { type HttpAddress, readAddress } from '../../../config/address.js';
import { OptionError } from '../../../config/options.js';
import { type HttpOptions, secureContextFor } from './options.js';
import { buildConnector, type Connect } from './undici.js';
import { realTimers } from '../../../runtime/timers.js';

/** `onSocket` is shown each socket as it is made, so that its owner can end it before it has connected. */
export type Dial = (
  address: HttpAddress,
  onSocket: (socket: Socket) => void,
  done: (error: Error | null, socket?: Socket) => void,
  offersHttp2?: boolean,
) => void;

export function basicAuthorization(credentials: string): string {
  return `Basic ${Buffer.from(credentials).toString('base64')}`;
}

export function createDial({ tls, egressProxy }: HttpOptions, connectTimeoutMs: number): Dial {
  const options = {
    timeout: connectTimeoutMs,
    ...(tls && { secureContext: secureContextFor(tls, ['tls']), servername: tls.servername }),
    ...(tls?.rejectUnauthorized !== undefined && { rejectUnauthorized: tls.rejectUnauthorized }),
  };
  const connectors = [buildConnector(options), buildConnector({ ...options, allowH2: true })];
  const connector = (offersHttp2 = false): Connect => connectors[Number(offersHttp2)]!;
  if (egressProxy === undefined)
    return (address, onSocket, done, offersHttp2) => onSocket(connector(offersHttp2)(targetOf(address), done));

  const proxy = readAddress(egressProxy, ['egressProxy']).http;
  if (proxy === undefined) throw new OptionError(['egressProxy'], 'must be an http:// or https:// URL');
  const connectToProxy = buildConnector({ timeout: connectTimeoutMs });
  return (address, onSocket, done, offersHttp2) => {
    const onTunnel = (error: Error | null, tunnel?: Socket): void => {
      if (tunnel === undefined || !address.isTls) done(error, tunnel);
      else onSocket(connector(offersHttp2)({ ...targetOf(address), httpSocket: tunnel }, done));
    };
    onSocket(
      connectToProxy(targetOf(proxy), (error, socket) => {
        if (socket === undefined) done(error);
        else openTunnel(socket, proxy, address, connectTimeoutMs, onTunnel);
      }),
    );
  };
}

function targetOf({ hostname, port, isTls, authority }: HttpAddress): Parameters<Connect>[0] {
  return { hostname, port, host: authority, protocol: isTls ? 'https:' : 'http:' };
}

function openTunnel(
  socket: Socket,
  proxy: HttpAddress,
  { hostname, port }: HttpAddress,
  timeoutMs: number,
  done: (error: Error | null, tunnel?: Socket) => void,
): void {
  const authority = `${hostname.includes(':') ? `[${hostname}]` : hostname}:${port}`;
  const headers = {
    host: authority,
    connection: 'keep-alive',
    ...(proxy.credentials !== undefined && { 'proxy-authorization': basicAuthorization(proxy.credentials) }),
  };
  const asking = request({ method: 'CONNECT', path: authority, headers, createConnection: () => socket });
  const timer = realTimers
    .setTimeout(() => asking.destroy(new Error('the egress proxy did not answer in time')), timeoutMs)
    .unref();
  asking.on('error', (error) => {
    realTimers.clearTimeout(timer);
    done(error);
  });
  asking.on('connect', ({ statusCode = 0 }) => {
    realTimers.clearTimeout(timer);
    if (statusCode >= 200 && statusCode < 300) return done(null, socket);
    socket.destroy();
    done(new Error(`the egress proxy answered ${statusCode} to CONNECT ${authority}`));
  });
  asking.end();
}
