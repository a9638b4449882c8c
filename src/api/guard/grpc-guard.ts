import type { Metadata, Server, ServerOptions } from '@grpc/grpc-js';
import { rule, section } from '../../config/options.js';
import { matcherOf, type Routes, ROUTES_RULE } from '../../config/routes.js';
import { serveHealth } from '../../transport/grpc/health.js';
import { type GrpcGuarded, interceptorFor } from '../../transport/grpc/server/interceptor.js';
import { drainable, GuardedServer } from '../../transport/grpc/server/server.js';
import { textIn } from '../../transport/grpc/metadata.js';
import { classified, type ClassifyHooks, hookRules, isTrusted, tenantOf } from '../../transport/classify.js';
import { CRITICALITY, TENANT } from '../../transport/wire.js';
import { type Guard, Lifecycle, LIFE_RULES, type LifeOptions } from './lifecycle.js';

export interface GrpcCallHead {
  /** Such as `/shop.Orders/Get`. */
  readonly path: string;
  readonly metadata: Metadata;
}

export interface GrpcGuardOptions extends LifeOptions, ClassifyHooks<GrpcCallHead> {
  /** Up to 1000 methods that never wait and are refused only by the drain, such as `/shop.Admin/*`. By default, none. */
  exempt?: Routes;
  /** For the server that the guard makes. Its interceptors run after the guard's. By default, none. */
  serverOptions?: ServerOptions;
}

export interface GrpcGuard extends Guard {
  /** Add your services to it, and bind it. It serves `grpc.health.v1` already. */
  readonly server: Server;
}

const OPTIONS = section<GrpcGuardOptions>({
  ...LIFE_RULES,
  ...hookRules<GrpcCallHead>(),
  exempt: ROUTES_RULE,
  serverOptions: rule('an object', (value) => typeof value === 'object' && value !== null),
});

/** The serving side, for gRPC. It makes the server, since grpc-js takes interceptors only then. */
export function createGrpcGuard(options: GrpcGuardOptions = {}): GrpcGuard {
  const { classify, tenant, trust, exempt, serverOptions = {}, ...given } = OPTIONS.read(options, []);
  const isListed = exempt === undefined ? undefined : matcherOf(exempt);
  const place = {
    get listening(): boolean {
      return server.listening;
    },
    address: () => server.address(),
  };
  const life = new Lifecycle(
    given,
    place,
    drainable(
      () => server,
      () => guarded.open,
    ),
  );
  const guarded: GrpcGuarded = {
    drain: life.drain,
    core: life.core,
    watch: life.watch,
    passesContext: given.context ?? true,
    open: 0,
    isExempt: (route) => isListed?.(route) === true,
    isTrusted: (path, metadata) => isTrusted({ trust }, { path, metadata }),
    tenantOf: (path, metadata) =>
      tenantOf({ tenant, trust }, { path, metadata }, textIn(metadata, TENANT), () => metadata.remove(TENANT)),
    criticalityOf(path, metadata) {
      const { criticality, granted } = classified(
        { classify, trust },
        { path, metadata },
        textIn(metadata, CRITICALITY),
      );
      // A handler may pass its call's metadata on, to a service that trusts it.
      if (granted === undefined) metadata.remove(CRITICALITY);
      else metadata.set(CRITICALITY, granted);
      return criticality;
    },
  };
  const interceptors = [interceptorFor(guarded), ...(serverOptions.interceptors ?? [])];
  const server: GuardedServer = new GuardedServer({ ...serverOptions, interceptors });
  const endWatches = serveHealth(server, {
    name: life.core.name,
    state: () => (life.drain.phase !== 'serving' ? 'draining' : life.isStarting() ? 'starting' : 'ready'),
    hasService: (name) => server.hasService(name),
  });
  server.onListening = (isListening) => (isListening ? life.start() : life.stop());
  life.guard.signal.addEventListener('abort', endWatches);
  life.start();
  return Object.assign(life.guard, { server });
}
