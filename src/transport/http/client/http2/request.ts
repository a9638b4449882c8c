/** A request as `node:http2` takes it. It is held to the rules that undici holds a request over HTTP/1.1 to. */
import { validateHeaderName, validateHeaderValue } from 'node:http';
import type { OutgoingHttpHeaders } from 'node:http2';
import { isAnyArrayBuffer } from 'node:util/types';
import type { HttpAddress } from '../../../../config/address.js';
import { isGrpcType } from '../../../grpc/wire.js';
import { addField } from '../../http2.js';
import type { WireRequest } from '../transfer.js';
import { extractBody, withQuery } from '../undici.js';

export interface StreamRequest {
  readonly fields: OutgoingHttpHeaders;
  readonly body: Uint8Array | AsyncIterable<Uint8Array> | undefined;
  /** As its `content-length` gives it. */
  readonly length: number | undefined;
}

const PATH = /^[\x21-\xff]+$/;
const FOR_HTTP1 = new Set(['connection', 'keep-alive', 'proxy-connection', 'transfer-encoding', 'upgrade']);

export const wrongLength = (length: number): TypeError =>
  new TypeError(`The request's body does not have the ${length} bytes that its content-length gives`);

/** Throws a `TypeError` for what cannot be sent. */
export function streamRequestOf(request: WireRequest, { origin, isTls }: HttpAddress): StreamRequest {
  const { method, headers, query } = request;
  const path = query === undefined ? request.path : withQuery(request.path, query);
  if (!PATH.test(path)) throw new TypeError('The path has a character that must be escaped');
  validateHeaderName(method);
  const fields: OutgoingHttpHeaders = {
    ':method': method,
    ':scheme': isTls ? 'https' : 'http',
    ':authority': origin.slice(isTls ? 'https://'.length : 'http://'.length),
    ':path': path,
  };
  for (let i = 0; i < headers.length; i += 2) {
    const name = headers[i]!.toLowerCase();
    const value = headers[i + 1] as unknown;
    validateHeaderName(name);
    if (Array.isArray(value)) for (const each of value) add(fields, name, each);
    else add(fields, name, value);
  }
  const body = bodyOf(request.body, fields);
  const stated = fields['content-length'] === undefined ? undefined : Number(fields['content-length']);
  if (body === undefined) delete fields['content-length'];
  else if (body instanceof Uint8Array) {
    if (stated !== undefined && stated !== body.length) throw wrongLength(stated);
    // A gRPC server would show it among the call's metadata.
    if (!isGrpcType(fields['content-type']?.toString())) fields['content-length'] = body.length;
  }
  return { fields, body, length: stated };
}

function add(fields: OutgoingHttpHeaders, name: string, given: unknown): void {
  const value = String((given as string | null) ?? '');
  validateHeaderValue(name, value);
  if (name === 'host') fields[':authority'] = value || fields[':authority'];
  else if (name === 'te') fields.te = /\btrailers\b/i.test(value) ? 'trailers' : undefined;
  else if (!FOR_HTTP1.has(name)) addField(fields, name, value);
}

function bodyOf(body: unknown, fields: OutgoingHttpHeaders): StreamRequest['body'] {
  if (body == null) return undefined;
  if (body instanceof Uint8Array) return body.length === 0 ? undefined : body;
  if (typeof body === 'string') return bodyOf(Buffer.from(body), fields);
  if (ArrayBuffer.isView(body)) return bodyOf(Buffer.from(body.buffer, body.byteOffset, body.byteLength), fields);
  if (isAnyArrayBuffer(body)) return bodyOf(Buffer.from(body), fields);
  if (typeof body !== 'object') throw new TypeError("The request's body must be text, bytes, a stream or a form");
  if (Symbol.asyncIterator in body) return body as AsyncIterable<Uint8Array>;
  const [{ stream, length }, type] = extractBody(body);
  fields['content-type'] ??= type ?? undefined;
  fields['content-length'] ??= length ?? undefined;
  return stream;
}
