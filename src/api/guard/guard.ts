import { Server as HttpServer } from 'node:http';
import { Server as HttpsServer } from 'node:https';
import { section } from '../../config/options.js';
import { CLASSIFY_RULES, type ClassifyOptions, createClassifier } from '../../transport/http/server/classify.js';
import { ServerConnections } from '../../transport/http/server/connections.js';
import { guardServer } from '../../transport/http/server/guard.js';
import { watchForSiblings } from '../../transport/http/server/siblings.js';
import { realClock } from '../../runtime/clock.js';
import { type Guard, Lifecycle, LIFE_RULES, type LifeOptions } from './lifecycle.js';

export interface GuardOptions extends ClassifyOptions, LifeOptions {}

const OPTIONS = section<GuardOptions>({ ...LIFE_RULES, ...CLASSIFY_RULES });

const GUARDED = Symbol.for('weirgate.guarded');

/** The serving side: keeps a server serving under overload, and lets it leave without losing a call. */
export function createGuard(server: HttpServer | HttpsServer, options: GuardOptions = {}): Guard {
  requireUnguardedServer(server);
  const given = OPTIONS.read(options, []);
  const connections = new ServerConnections(server, () => realClock.now());
  const life = new Lifecycle(given, server, connections);
  const { drain, core, isStarting } = life;
  const classifier = createClassifier(given);
  Object.defineProperty(server, GUARDED, { value: true });
  const guarded = { drain, connections, core, classifier, passesContext: given.context ?? true, isStarting };
  const protect = (each: HttpServer): void => {
    guardServer(each, guarded);
    each.on('connection', () => core.noteConnection());
  };
  protect(server);
  watchForSiblings(server, (sibling) => GUARDED in sibling || (connections.add(sibling) && protect(sibling)));
  server.on('listening', () => life.start()).on('close', () => life.stop());
  life.start();
  return life.guard;
}

function requireUnguardedServer(server: unknown): void {
  if (!(server instanceof HttpServer || server instanceof HttpsServer)) {
    throw new TypeError(
      'createGuard needs a node:http or node:https server. With Express or Koa that is what app.listen() returns, ' +
        'with Fastify app.server, with Hono what serve() returns, and with Nest app.getHttpServer()',
    );
  }
  if (GUARDED in server) throw new TypeError('This server already has a guard');
}
