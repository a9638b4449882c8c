/** The application of a guarded server: its own listeners, which may go on working after their caller has left. */
import type { Drain } from '../../../guard/drain.js';
import type { Permit } from '../../../guard/request.js';
import { watchClosedResponse } from '../node-patches.js';
import type { Application } from './guarded.js';
import type { Reply } from './reply.js';

export class Handler implements Application {
  readonly handle: () => void;
  readonly #drain: Drain;

  constructor(handle: () => void, drain: Drain) {
    this.handle = handle;
    this.#drain = drain;
  }

  onOver({ response, connection }: Reply, permit: Permit): void {
    permit.close();
    if (response.writableEnded) return;
    // A stream that has begun is seldom ended once its reader has left, and a body that is cut short leaves no work.
    const isAtWork = connection.hangUp.hasHappened && response.req.complete && !Reflect.get(response, '_headerSent');
    const letGo = isAtWork ? this.#drain.awaitOrphan() : undefined;
    const onEnd = (): void => {
      letGo?.();
      permit.settle(response.statusCode >= 500 ? 'failure' : 'success');
      permit.close();
    };
    watchClosedResponse(response, onEnd, letGo);
    // A handler that turns to sending a stream has done its work, and `pipe` never ends a response that has closed.
    if (letGo !== undefined) response.on('pipe', letGo).on('unpipe', letGo);
  }
}
