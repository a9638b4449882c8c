/** Connects to a node and hangs up, to see whether anything still listens there. */
import { connect, type Socket } from 'node:net';
import type { TcpResult } from '../../cluster/nodes/tcp-checks.js';
import type { Address } from '../../config/address.js';
import type { Dial } from '../../transport/http/client/dialer.js';
import { isOwnShortage } from '../../runtime/descriptors.js';

export function checkTcp(dial: Dial, { id, http }: Address, done: (result: TcpResult) => void): () => void {
  let socket: Socket | undefined;
  const hold = (made: Socket): void => void (socket = made.on('error', () => {}).unref());
  const hangUp = (): void => void socket?.destroy();
  const finish = (error?: Error | null): void => {
    // Before hanging up, which frees a descriptor.
    done(!error ? 'ready' : isOwnShortage(error) ? 'unasked' : 'unreachable');
    hangUp();
  };
  const { hostname, port } = new URL(id);
  // By the way that calls take, which may be an egress proxy. Without TLS, whose settings gRPC and `run` do not share.
  if (http !== undefined) dial({ ...http, isTls: false }, hold, finish);
  else if (port === '') done('unreachable');
  else hold(connect(Number(port), hostname.replace(/^\[|\]$/g, ''), finish).on('error', finish));
  return hangUp;
}
