/** An HTTP request as its observer is shown it. */
import type { ObservedRequest } from '../../../guard/observer.js';
import { pathOf } from './classify.js';
import type { Downstream, RequestHead } from './downstream.js';

export class ObservedHttpRequest implements ObservedRequest {
  readonly method: string;
  readonly path: string;
  readonly isMethod: boolean;
  // Kept from the start, since a handler may rewrite the one and a closed socket forgets the other.
  readonly target: string;
  readonly client: string | undefined;
  readonly isInstrumented: boolean;
  readonly #headers: RequestHead['headers'];

  constructor({ request, isGrpc }: Downstream, isInstrumented: boolean) {
    this.method = request.method!;
    this.path = pathOf(request);
    this.isMethod = isGrpc;
    this.target = request.url ?? '';
    this.client = request.socket.remoteAddress;
    this.isInstrumented = isInstrumented;
    this.#headers = request.headers;
  }

  header(name: string): string | undefined {
    return this.#headers[name]?.toString();
  }

  setHeader(name: string, value: string): void {
    this.#headers[name] = value;
  }
}
