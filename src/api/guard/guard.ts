import { type IncomingMessage, Server as HttpServer } from 'node:http';
import { Server as HttpsServer } from 'node:https';
import { Server as NetServer } from 'node:net';
import { section } from '../../config/options.js';
import { speaksHttp2 } from '../../transport/http/http2.js';
import { CLASSIFY_RULES, type ClassifyOptions, createClassifier } from '../../transport/http/server/classify.js';
import { type AnyServer, ServerConnections } from '../../transport/http/server/connections.js';
import type { RequestHead } from '../../transport/http/server/downstream.js';
import { guardRequests } from '../../transport/http/server/http1/guard.js';
import { guardStreams } from '../../transport/http/server/http2/guard.js';
import { watchForSiblings } from '../../transport/http/server/siblings.js';
import { realClock } from '../../runtime/clock.js';
import { type Guard, Lifecycle, LIFE_RULES, type LifeOptions } from './lifecycle.js';

/** `Request` is what the hooks are shown. */
export interface GuardOptions<Request = IncomingMessage> extends ClassifyOptions<Request>, LifeOptions {}

const OPTIONS = section<GuardOptions<RequestHead>>({ ...LIFE_RULES, ...CLASSIFY_RULES });

const GUARDED = Symbol.for('weirgate.guarded');

/** The serving side: keeps a server serving under overload, and lets it leave without losing a call. */
export function createGuard(server: HttpServer | HttpsServer, options?: GuardOptions): Guard;
export function createGuard(server: AnyServer | HttpsServer, options?: GuardOptions<RequestHead>): Guard;
export function createGuard(server: AnyServer, options: GuardOptions<never> = {}): Guard {
  requireUnguardedServer(server);
  const given = OPTIONS.read(options, []);
  const connections = new ServerConnections(server, () => realClock.now());
  const life = new Lifecycle(given, server, connections);
  const { drain, core, watch, isStarting } = life;
  const classifier = createClassifier(given);
  Object.defineProperty(server, GUARDED, { value: true });
  const guarded = { drain, connections, core, watch, classifier, passesContext: given.context ?? true, isStarting };
  const protect = (each: NetServer): void => {
    guardRequests(each, guarded);
    if (speaksHttp2(each)) guardStreams(each, guarded);
    each.on('connection', () => core.noteConnection());
  };
  protect(server);
  watchForSiblings(
    server,
    (sibling) => GUARDED in sibling || (connections.add(sibling as AnyServer) && protect(sibling)),
  );
  server.on('listening', () => life.start()).on('close', () => life.stop());
  life.start();
  return life.guard;
}

function requireUnguardedServer(server: unknown): void {
  if (!(
    server instanceof HttpServer ||
    server instanceof HttpsServer ||
    (server instanceof NetServer && speaksHttp2(server))
  )) {
    throw new TypeError(
      'createGuard needs a node:http, node:https or node:http2 server. With Express or Koa that is what app.listen() returns, ' +
        'with Fastify app.server, with Hono what serve() returns, and with Nest app.getHttpServer()',
    );
  }
  if (GUARDED in server) throw new TypeError('This server already has a guard');
}
