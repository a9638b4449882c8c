/** Puts a guard in front of a server's HTTP/1.1 requests. It wraps `emit`, so no framework needs an adapter. */
import type { IncomingMessage, ServerResponse } from 'node:http';
import { Http2ServerRequest } from 'node:http2';
import type { Server, Socket } from 'node:net';
import { seenOf, takeToken } from '../own-headers.js';
import { interceptEvents } from '../../node-patches.js';
import type { Guarded } from '../guarded.js';
import { Handler } from '../handler.js';
import { noteHttp1, receive } from '../receive.js';
import { isInstrumented } from '../../../instrumented.js';
import { CRITICALITY, REFUSED, SEEN, TENANT, withToken } from '../../../wire.js';

export function guardRequests(server: Server, guarded: Guarded): void {
  const { drain, connections, classifier } = guarded;
  // Our own wrapper hides that from here on.
  const hasOwnSpans = isInstrumented(server, 'emit');

  function admitUpgrade(request: IncomingMessage, socket: Socket): boolean {
    const token = takeToken(request);
    if (drain.admits()) {
      // Only to take out the claims that the caller may not make, before a handler passes them on.
      if (CRITICALITY in request.headers) classifier.criticalityOf(request);
      if (TENANT in request.headers) classifier.tenantOf(request);
      classifier.deadlineOf({ request, isGrpc: false }, guarded.core.observeOnly);
      connections.of(request.socket).isUpgraded = true;
      return true;
    }
    const headers = Object.entries(
      withToken(
        {
          [REFUSED]: 'draining',
          ...(token && { [SEEN]: seenOf(request) }),
          connection: 'close',
          'content-length': '0',
        },
        token,
      ),
    );
    const lines = headers.map(([name, value]) => `${name}: ${value}\r\n`).join('');
    socket.on('error', () => {}).end(`HTTP/1.1 503 Service Unavailable\r\n${lines}\r\n`, () => socket.destroy());
    return false;
  }

  // A 'checkContinue' listener commonly emits 'request' for the same request, which must not be judged twice.
  const continued = new WeakSet<object>();
  interceptEvents(server, (emit, event, args) => {
    const request = args[0] as IncomingMessage;
    // The compatibility API's, which has been judged as a stream.
    if (request instanceof Http2ServerRequest) return emit(event, ...args);
    if ((event === 'request' || event === 'checkContinue' || event === 'checkExpectation') && !continued.has(request)) {
      if (event !== 'request') continued.add(request);
      const downstream = noteHttp1(guarded, request, args[1] as ServerResponse);
      if (downstream !== undefined)
        receive(guarded, downstream, new Handler(() => emit(event, ...args), drain, hasOwnSpans));
      return true;
    }
    if ((event === 'upgrade' || event === 'connect') && !admitUpgrade(request, args[1] as Socket)) return true;
    return emit(event, ...args);
  });
}
