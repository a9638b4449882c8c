/** Watches a body that is still arriving when its handler starts, and can keep its end from the handler for a while. */
import type { Readable } from 'node:stream';
import { interceptBody } from '../node-patches.js';
import type { Downstream } from './downstream.js';

interface UploadOwner {
  /** A body that comes late is pushed from the socket's context, and a plain 'end' listener would lose the request's. */
  inContext<Result>(work: () => Result): Result;
  /** The last of the body has come. The handler gets it when `goOn` is called. */
  onEnd(goOn: () => void): void;
}

/** Between two looks, which makes about 300 kB a second. */
const MIN_BYTES = 16 * 1024;

export class UploadWatch {
  readonly #body: Readable;
  #bytes: number;
  #bytesSeen = 0;
  #held: (Buffer | null)[] | undefined;

  constructor({ request, body }: Downstream, owner: UploadOwner) {
    this.#body = body;
    this.#bytes = body.readableLength;
    const length = Number(request.headers['content-length']);
    let isEnding = false;
    interceptBody(body, (ownPush) => (chunk) => {
      const push = (each: Buffer | null): boolean => owner.inContext(() => ownPush(each));
      this.#bytes += chunk?.length ?? 0;
      if (this.#held !== undefined) return this.#held.push(chunk) > 0;
      // A reader that knows the length needs no more than the last byte.
      if (isEnding || (chunk !== null && this.#bytes !== length)) return push(chunk);
      isEnding = true;
      const held = (this.#held = [chunk]);
      owner.onEnd(() => {
        this.#held = undefined;
        for (const each of held) push(each);
      });
      return true;
    });
  }

  get holdsEnd(): boolean {
    return this.#held !== undefined;
  }

  /** Whether the handler has read all that has come, and little has come since it was last asked. */
  isSlow(): boolean {
    const bytes = this.#bytes - this.#bytesSeen;
    this.#bytesSeen = this.#bytes;
    return bytes < MIN_BYTES && this.#body.readableLength === 0;
  }
}
