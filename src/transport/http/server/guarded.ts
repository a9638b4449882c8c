/** The two sides between which an HTTP request is passed: the guard, and the application behind it. */
import type { Refusal } from '../../../guard/gate.js';
import type { RequestWatch } from '../../../guard/observer.js';
import type { Pipeline } from '../../../guard/pipeline.js';
import type { Permit } from '../../../guard/request.js';
import type { Criticality } from '../../../policy/criticality.js';
import type { Classifier } from './classify.js';
import type { ServerConnections } from './connections.js';
import type { Author, Reply } from './reply.js';

/** It is read anew for each request, so its parts can change while it serves. */
export interface Guarded extends Author {
  readonly connections: ServerConnections;
  readonly core: { readonly name: string; readonly pipeline: Pipeline; readonly observeOnly: boolean };
  readonly classifier: Classifier;
  readonly watch: RequestWatch;
  readonly passesContext: boolean;
  isStarting(): boolean;
}

/** One for each request. */
export interface Application {
  /** Its own limit on the time from the request's arrival to the answer. */
  readonly timeoutMs?: number;
  /** Its own say on how much the request matters. */
  readonly criticality?: Criticality | undefined;
  /** Whether another instrumentation will make a span around `handle`. */
  readonly isInstrumented?: boolean;
  handle(reply: Reply, permit: Permit): void;
  /** The response that it handles has been sent, or no longer can be. It must close the permit. */
  onOver(reply: Reply, permit: Permit): void;
  /** Whether it has yet to pass the request on, and will even if the caller has left. */
  isPassingOn?(): boolean;
  /** Called in place of `reply.refuse`. */
  turnDown?(reply: Reply, refusal: Refusal): void;
}
