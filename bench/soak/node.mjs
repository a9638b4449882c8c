// A node of the fleet, in both versions of HTTP. It notes each POST that it runs, and misbehaves when it is told to.
import { once } from 'node:events';
import { openSync, writeSync } from 'node:fs';
import { createServer } from 'node:http';
import http2 from 'node:http2';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { startAdmin } from '../../dist/admin.js';
import { createGuard } from '../../dist/index.js';
import { MISDEEDS } from './misdeeds.mjs';
import { commands } from './probe.cjs';
import { bodyOf, DRAIN, piecesOf, twinOf } from './terms.mjs';

const { address, admin, runsFile, isGuarded } = JSON.parse(process.argv[2]);
const runs = openSync(runsFile, 'a');
/** The kernel has the line when this returns, so no SIGKILL can lose it. */
const note = (what, id) => writeSync(runs, `${what} ${id}\n`);

/** Like the kernel's buffer, it takes an upload in while the node is frozen. Each later piece would renew the timeout. */
const WHOLE_UPLOADS = { initialWindowSize: 2 ** 20 };
const guests = new Map();
let misdeed;

function handle(request, response) {
  const query = new URLSearchParams(request.url.split('?')[1]);
  if (!query.has('id')) return response.writeHead(404).end();
  const [id, up, down] = ['id', 'up', 'down'].map((name) => Number(query.get(name)));
  if (request.method === 'POST') note('ran', id);
  // For a stream, the connection that it shares with others.
  const socket = request.stream?.session.socket.valueOf() ?? request.socket;
  const pieces = [];
  request.on('data', (piece) => pieces.push(piece));
  request.on('end', () => {
    // Node ends the body of a stream that has been reset too.
    if (request.aborted) return;
    if (!Buffer.concat(pieces).equals(bodyOf(id, up))) note('damaged', id);
    void answer(socket, response, bodyOf(id, down), query.has('streamed'));
  });
}

async function answer(socket, response, body, isStreamed) {
  if ((response.stream ?? socket).destroyed) return;
  if (!isStreamed) response.setHeader('content-length', body.length);
  if (misdeed?.done < misdeed?.most) {
    const { kind } = misdeed;
    misdeed.done++;
    // Node aborts if an HTTP/2 session loses its socket while it is in the middle of reading frames.
    await nextTurn();
    if ((response.stream ?? socket).destroyed || socket.destroyed) return;
    return MISDEEDS[kind]({ socket, response, body });
  }
  if (!isStreamed) return response.end(body);
  for (const piece of piecesOf(body)) {
    response.write(piece);
    await sleep(5);
  }
  response.end();
}

async function serveOne(server, at, guardOptions) {
  const [host, port] = at.split(':');
  const sockets = new Set();
  server.on('connection', (socket) => sockets.add(socket.once('close', () => sockets.delete(socket))));
  const guard = isGuarded ? createGuard(server, { name: 'fleet', drain: DRAIN, ...guardOptions }) : undefined;
  server.on('session', (session) => session.setLocalWindowSize(2 ** 24));
  await once(server.listen(Number(port), host), 'listening');
  return { guard, cut: () => (server.close(), sockets.forEach((socket) => socket.destroy())) };
}

const serve = (at, options) =>
  Promise.all([
    serveOne(createServer(handle), at, options),
    serveOne(http2.createServer({ settings: WHOLE_UPLOADS }, handle), twinOf(at), options),
  ]);

const [{ guard }, twin] = await serve(address, { drainOn: 'SIGTERM' });
if (admin !== undefined) await startAdmin({ node: guard, twin: twin.guard }, { listen: admin });

Object.assign(commands, {
  async misbehave({ kind, most, ms }) {
    const current = (misdeed = { kind, most, done: 0 });
    await sleep(ms);
    misdeed = undefined;
    return current.done;
  },
  open: async (at) => void guests.set(at, await serve(at)),
  served: (at) => guests.get(at)[0].guard.snapshot().started,
  async close({ at, isAbrupt }) {
    const guest = guests.get(at);
    guests.delete(at);
    await Promise.all(guest.map(({ guard, cut }) => (isAbrupt ? cut() : guard.drain())));
  },
});
process.send({ ready: true });
