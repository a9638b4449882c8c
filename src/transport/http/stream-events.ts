/**
 * Passes the events of an HTTP/2 stream to an object, by listeners that all streams share. Node's streams outlive the
 * young generation, and so would all that a closure of ours led to: collecting that was a quarter of the proxy's work.
 */
import type { Http2Stream } from 'node:http2';

const OWNER = Symbol('weirgate.owner');

type Owned = Http2Stream & { [OWNER]?: object | undefined };

/** A listener that does nothing once the stream has no owner. */
export function listenerFor<Owner extends object, A = void, B = void, C = void>(
  tell: (owner: Owner, a: A, b: B, c: C) => void,
): (...args: unknown[]) => void {
  return function (this: Owned, a, b, c) {
    const owner = this[OWNER];
    if (owner !== undefined) tell(owner as Owner, a as A, b as B, c as C);
  };
}

export function setOwner(stream: Owned, owner: object | undefined): void {
  stream[OWNER] = owner;
}
