/** How much a request matters to the server, and how far its caller is believed. */
import type { Criticality } from '../../../policy/criticality.js';
import type { Rules } from '../../../config/options.js';
import { decodePath, isAmbiguous, matcherOf, type Route, type Routes, ROUTES_RULE } from '../../../config/routes.js';
import type { Tenant } from '../../../config/tenants.js';
import type { Deadline } from '../../../guard/request.js';
import { classified, type ClassifyHooks, hookRules, isTrusted, tenantOf } from '../../classify.js';
import { GRPC_TIMEOUT, readGrpcTimeoutMs } from '../../grpc/wire.js';
import type { Downstream, RequestHead } from './downstream.js';
import { hideHeader } from './own-headers.js';
import { CRITICALITY, readMs, TENANT, TIMEOUT } from '../../wire.js';
import { withoutQuery } from '../target.js';

export interface ClassifyOptions<Request = RequestHead> extends ClassifyHooks<Request> {
  /** Up to 1000 routes that never wait and are refused only by the drain, such as a health check. By default, none. */
  exempt?: Routes;
}

export const CLASSIFY_RULES: Rules<ClassifyOptions> = { ...hookRules<RequestHead>(), exempt: ROUTES_RULE };

export interface Classifier {
  /** `own` is the server's own say, where that is known already. */
  criticalityOf(request: RequestHead, own?: Criticality): Criticality;
  /** Unless it only observes, it takes a stranger's claim out of the request, which a handler may pass on. */
  deadlineOf(downstream: Pick<Downstream, 'request' | 'isGrpc'>, observeOnly: boolean): Deadline;
  tenantOf(request: RequestHead): Tenant | undefined;
  isExempt(route: Route): boolean;
}

const NO_DEADLINE: Deadline = { timeLeftMs: Infinity, isTrusted: false };

export function createClassifier({ exempt, ...hooks }: ClassifyOptions): Classifier {
  const isListed = exempt === undefined ? undefined : matcherOf(exempt);
  return {
    criticalityOf(request, own) {
      const claim = request.headers[CRITICALITY] as string | undefined;
      const { criticality, granted } = classified(hooks, request, claim, own);
      // A handler may pass its request's headers on, to a service that trusts it. A second claim can hide after a `;`.
      if (claim !== granted) hideHeader(request, CRITICALITY);
      return criticality;
    },
    deadlineOf({ request, isGrpc }, observeOnly) {
      const timeLeftMs = isGrpc ? readGrpcTimeoutMs(request.headers[GRPC_TIMEOUT] as string | undefined) : undefined;
      // This one is the handler's own business too.
      if (timeLeftMs !== undefined) return { timeLeftMs, isTrusted: isTrusted(hooks, request) };
      const claim = request.headers[TIMEOUT] as string | undefined;
      if (claim === undefined) return NO_DEADLINE;
      const deadline = { timeLeftMs: readMs(claim) ?? Infinity, isTrusted: isTrusted(hooks, request) };
      if (!deadline.isTrusted && !observeOnly) hideHeader(request, TIMEOUT);
      return deadline;
    },
    tenantOf(request) {
      const claim = request.headers[TENANT] as string | undefined;
      if (claim === undefined && hooks.tenant === undefined) return undefined;
      return tenantOf(hooks, request, claim, () => hideHeader(request, TENANT));
    },
    // Routers disagree on where a path such as `/health/../orders` leads.
    isExempt: (route) => isListed !== undefined && !isAmbiguous(route.path) && isListed(route),
  };
}

/** The path as a router sees it, or a caller could slip past a route's switch by spelling it another way. */
export function pathOf({ url = '/' }: RequestHead): string {
  const path = url.startsWith('/') ? url : url.replace(/^[a-z]+:\/\/[^/?#]*/i, '');
  return decodePath(withoutQuery(path) || '/');
}
