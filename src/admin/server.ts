/** The admin endpoint: a process's state, and control over it. */
import cluster from 'node:cluster';
import { randomBytes } from 'node:crypto';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { formatEndpoint, LOOPBACK } from '../config/endpoint.js';
import { OptionError, type OptionPath } from '../config/options.js';
import { messageOf, printable } from '../text/printable.js';
import { warn } from '../runtime/hooks.js';
import { listen } from '../runtime/listen.js';
import { requireAuthority, requireOwnPage } from './access.js';
import { ADMIN_OPTIONS, type AdminOptions, type AdminSettings } from './options.js';
import { PAGE_FILES, sendPageFile } from './page.js';
import { Problem } from './problem.js';
import { type Routes, routesFor } from './routes.js';
import { Traffic } from './traffic.js';
import { type Parts, watch, type Watched } from './watched.js';
import { Roll } from './workers/roll.js';
import { doubtingRoutes, sharedRoutes } from './workers/routes.js';

export interface Admin {
  /** Where the dashboard is, such as `http://127.0.0.1:9901`. */
  readonly url: string;
  /** Stops listening and closes every connection. Holds stay as they are. */
  readonly close: () => Promise<void>;
}

const MAX_CONNECTIONS = 100;
const REQUEST_MS = 10_000;
/** A viewer that takes nothing for this long has gone, or is stuck. */
const STUCK_MS = 60_000;

const HEADERS = new Map([
  ['cache-control', 'no-store'],
  ['x-content-type-options', 'nosniff'],
  ['cross-origin-resource-policy', 'same-origin'],
]);

/** Serves the dashboard, status, metrics and controls for these parts. It never keeps the process alive. */
export async function startAdmin(parts: Parts, options: AdminOptions = {}): Promise<Admin> {
  const admin = await AdminServer.start(watch(parts), ADMIN_OPTIONS.read(options, []), ['listen']);
  return { url: admin.url, close: () => admin.close() };
}

export class AdminServer implements Admin {
  url = '';
  /** A new token holds from the next request on. */
  settings: AdminSettings;
  readonly #server: Server;
  readonly #answering = new WeakSet<Socket>();
  readonly #cleanUps: (() => unknown)[] = [];
  #routes: Routes;

  /** Shows these parts. A failure to listen is a mistake in the option at `path`. */
  static async start(
    watched: Watched,
    settings: AdminSettings,
    path: OptionPath,
    more: Routes = {},
  ): Promise<AdminServer> {
    const traffic = new Traffic(watched);
    const { own, forWorkers } = routesFor(watched, traffic);
    let inner: AdminServer | undefined;
    try {
      // First, so that no request to the shared port can find this worker speaking for itself alone.
      if (cluster.isWorker) inner = await AdminServer.#serveSiblings({ ...own, ...forWorkers }, path);
      const admin = await AdminServer.serve({ ...own, ...more }, settings, path);
      admin.#cleanUps.push(() => traffic.stop());
      if (inner !== undefined) admin.#speakForAll(inner, watched);
      return admin;
    } catch (error) {
      traffic.stop();
      await inner?.close();
      throw error;
    }
  }

  static async serve(routes: Routes, settings: AdminSettings, path: OptionPath): Promise<AdminServer> {
    const admin = new AdminServer(routes, settings);
    admin.url = `http://${formatEndpoint(await listen(admin.#server, settings.endpoint, path))}`;
    // A connection that cannot be accepted, as when file descriptors run out, must not end the process.
    admin.#server.on('error', () => {});
    return admin;
  }

  static #serveSiblings(routes: Routes, path: OptionPath): Promise<AdminServer> {
    const endpoint = { host: LOOPBACK, port: 0, exclusive: true };
    return AdminServer.serve(routes, { endpoint, token: randomBytes(24).toString('hex') }, path);
  }

  private constructor(routes: Routes, settings: AdminSettings) {
    this.settings = settings;
    this.#routes = routes;
    const limits = { requestTimeout: REQUEST_MS, connectionsCheckingInterval: REQUEST_MS / 2 };
    this.#server = createServer(limits, (request, response) => this.#receive(request, response));
    this.#server.maxConnections = MAX_CONNECTIONS;
    this.#server.setTimeout(STUCK_MS);
    this.#server.unref().on('connection', (socket) => socket.unref());
  }

  async close(): Promise<void> {
    const closed = new Promise<void>((done) => this.#server.close(() => done()).closeAllConnections());
    await Promise.all([closed, ...this.#cleanUps.splice(0).map((cleanUp) => cleanUp())]);
  }

  #speakForAll(inner: AdminServer, watched: Watched): void {
    this.#cleanUps.push(() => inner.close());
    try {
      const roll = new Roll(this.url, { url: inner.url, token: inner.settings.token });
      this.#cleanUps.push(roll.leave);
      this.#routes = { ...this.#routes, ...sharedRoutes(roll) };
    } catch (error) {
      warn(
        'The admin endpoint cannot find other workers, and shows only this one. Set TMPDIR to a folder that it can write.',
        error,
      );
      this.#routes = { ...this.#routes, ...doubtingRoutes(watched, error) };
    }
  }

  #receive(request: IncomingMessage, response: ServerResponse): void {
    const { socket } = request;
    // One packet of pipelined requests would make a thousand answers at once, for a viewer that may read none.
    if (this.#answering.has(socket)) return void socket.destroy();
    this.#answering.add(socket);
    response.once('finish', () => this.#answering.delete(socket)).setHeaders(HEADERS);
    this.#answer(request, response).then(
      (body) => send(response, 200, body),
      (error: unknown) => {
        const status = error instanceof Problem ? error.status : error instanceof OptionError ? 400 : 500;
        send(response, status, { error: messageOf(error) }, error instanceof Problem ? error.headers : {});
      },
    );
  }

  async #answer(request: IncomingMessage, response: ServerResponse): Promise<unknown> {
    const { token } = this.settings;
    const [path = '', query] = request.url!.split('?');
    requireOwnPage(request.headers, token !== undefined);
    if (request.method === 'GET' && PAGE_FILES.has(path)) return sendPageFile(response, path);
    requireAuthority(request.headers, token);
    const route = this.#routes[`${request.method} ${path}`];
    if (route === undefined) throw this.#noRoute(path);
    // A drain may be silent for longer than a stuck viewer is given.
    if (path === '/drain') request.once('end', () => response.setTimeout(0));
    return route({ request, response, query: new URLSearchParams(query) });
  }

  #noRoute(path: string): Problem {
    const known = ['GET /', ...Object.keys(this.#routes)];
    const [allow] = known.find((route) => route.endsWith(` ${path}`))?.split(' ') ?? [];
    if (allow === undefined) return new Problem(404, `The routes are ${known.join(', ')}`);
    return new Problem(405, `${path} takes ${allow}`, { allow });
  }
}

function send(response: ServerResponse, status: number, body: unknown, headers: Problem['headers'] = {}): void {
  if (response.headersSent) return;
  response
    .writeHead(status, { 'content-type': 'application/json', ...headers })
    .end(`${printable(JSON.stringify(body))}\n`);
}
