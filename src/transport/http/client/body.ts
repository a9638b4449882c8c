/** A request's body, in the forms that callers give and in the two that are sent: whole, or piece by piece. */
import type { Writable } from 'node:stream';
import { isAnyArrayBuffer } from 'node:util/types';
import { asOwnForm, errors, extractBody } from './undici.js';

export type WireBody = Uint8Array | AsyncIterable<Uint8Array> | undefined;

/** A form or a Blob, which is read anew for each attempt. */
export class Readings {
  readonly #source: object;

  constructor(source: object) {
    this.#source = source;
  }

  next(): {
    readonly body: AsyncIterable<Uint8Array>;
    readonly length: number | undefined;
    readonly type: string | null;
  } {
    const [{ stream, length }, type] = extractBody(this.#source);
    return { body: stream, length: length ?? undefined, type };
  }
}

/** Any other object can be read only once, and is given back as it is. */
export function readBody(body: unknown): Uint8Array | Readings | object | undefined {
  if (body == null) return undefined;
  if (body instanceof Uint8Array) return body.length === 0 ? undefined : body;
  if (typeof body === 'string') return readBody(Buffer.from(body));
  if (ArrayBuffer.isView(body)) return readBody(Buffer.from(body.buffer, body.byteOffset, body.byteLength));
  if (isAnyArrayBuffer(body)) return readBody(Buffer.from(body));
  if (typeof body === 'object') {
    const kind = Reflect.get(body, Symbol.toStringTag) as unknown;
    if (kind === 'FormData') return new Readings(asOwnForm(body as never));
    if (kind === 'Blob' || kind === 'File') return new Readings(body);
    if (Symbol.asyncIterator in body || Symbol.iterator in body || 'pipe' in body) return body;
  }
  throw new errors.InvalidArgumentError('The body must be text, bytes, a stream, an iterable, a form or a Blob');
}

/** Leaves out empty pieces, and throws before it would yield more than `length`, or end with less. */
export async function* declaredChunks(
  body: AsyncIterable<Uint8Array>,
  length: number | undefined,
): AsyncGenerator<Uint8Array> {
  let bytes = 0;
  for await (const chunk of body) {
    if ((bytes += chunk.length) > (length ?? Infinity)) break;
    if (chunk.length > 0) yield chunk;
  }
  if (length !== undefined && bytes !== length) throw new errors.RequestContentLengthMismatchError();
}

/** Resolves once it takes more, or never will. */
export function drained(writable: Writable): Promise<void> {
  return new Promise((resolve) => {
    const done = (): void => (writable.off('drain', done).off('close', done), resolve());
    writable.on('drain', done).on('close', done);
  });
}
