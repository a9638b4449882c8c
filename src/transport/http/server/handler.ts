/** The application of a guarded server: its own listeners, which may go on working after their caller has left. */
import type { Drain } from '../../../guard/drain.js';
import type { Permit } from '../../../guard/request.js';
import type { Application } from './guarded.js';
import type { Reply } from './reply.js';

export class Handler implements Application {
  readonly isInstrumented: boolean;
  readonly #emit: () => void;
  readonly #drain: Drain;

  constructor(emit: () => void, drain: Drain, isInstrumented: boolean = false) {
    this.isInstrumented = isInstrumented;
    this.#emit = emit;
    this.#drain = drain;
  }

  handle({ downstream }: Reply): void {
    downstream.interceptHead();
    this.#emit();
  }

  onOver({ downstream }: Reply, permit: Permit): void {
    downstream.closePermit(permit, () => this.#drain.awaitOrphan());
  }
}
