/** Finds the connections that a server had before its guard was made. Node has no public list of them. */
import type { ServerResponse } from 'node:http';
import { type Server, Socket } from 'node:net';

/** What Node notes on a socket: its server, the response under way, and under TLS the socket that was accepted. */
export type AcceptedSocket = Socket & {
  server?: Server;
  _httpMessage?: ServerResponse | null;
  _parent?: Socket | null;
};

/** Those of every server in the process. */
export function acceptedSockets(): AcceptedSocket[] {
  const handles = (process as unknown as { _getActiveHandles(): unknown[] })._getActiveHandles();
  return handles.filter(
    (each): each is AcceptedSocket => each instanceof Socket && Boolean(Reflect.get(each, 'server')),
  );
}

/** An upgraded connection is one that the server has accepted, and no longer parses. */
export function socketsOf(server: Server): { readonly parsed: Socket[]; readonly upgraded: Socket[] } {
  const key = Object.getOwnPropertySymbols(server).find(({ description }) => description === 'http.server.connections');
  const parsers = key && (Reflect.get(server, key) as { all(): { socket: AcceptedSocket }[] } | undefined);
  const parsed = parsers?.all().map(({ socket }) => socket) ?? [];
  const known = new Set(parsed.flatMap((socket) => [socket, socket._parent]));
  return { parsed, upgraded: acceptedSockets().filter((socket) => socket.server === server && !known.has(socket)) };
}
