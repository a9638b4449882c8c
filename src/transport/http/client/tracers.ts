/**
 * Tells tracers of each attempt as undici tells them of a request. That is how they see `fetch`, and how their headers
 * get into it. undici documents these channels.
 */
import { channel } from 'node:diagnostics_channel';
import type { Socket } from 'node:net';
import { asLines } from '../hop-by-hop.js';
import { encodeHeaders, indexOfHeader, type RawHeaders } from '../raw-headers.js';
import type { Head } from './receiver.js';
import { checkHeader } from './request.js';
import type { WireRequest } from './transfer.js';

const CREATED = channel('undici:request:create');
const WRITTEN = channel('undici:client:sendHeaders');
const SENT = channel('undici:request:bodySent');
const ANSWERED = channel('undici:request:headers');
const ENDED = channel('undici:request:trailers');
const FAILED = channel('undici:request:error');

export class TracedRequest {
  readonly origin: string;
  readonly method: string;
  readonly path: string;
  readonly headers: string[];
  readonly contentLength: number | null;
  completed = false;

  /** Gives nothing if no tracer listens. Otherwise it adds their headers to the request. */
  static of(request: WireRequest, origin: string): TracedRequest | undefined {
    if (!CREATED.hasSubscribers) return undefined;
    const traced = new TracedRequest(request, origin);
    const given = request.headers.slice();
    CREATED.publish({ request: traced });
    for (let i = given.length; i < traced.headers.length; i += 2) {
      const [name, value] = [traced.headers[i]!, String(traced.headers[i + 1])];
      // The caller's `node:http` may have had it from the same tracer already. Two of `traceparent` are worth none.
      if (indexOfHeader(given, name.toLowerCase()) < 0) request.headers.push(name, value);
    }
    return traced;
  }

  private constructor({ method, path, headers, length }: WireRequest, origin: string) {
    this.origin = origin;
    this.method = method;
    this.path = path;
    this.headers = headers.slice();
    this.contentLength = length ?? null;
  }

  addHeader(name: string, value: unknown): this {
    this.headers.push(name, checkHeader(name, value));
    return this;
  }

  noteSent(socket: Socket | undefined): void {
    if (this.completed) return;
    WRITTEN.publish({
      request: this,
      headers: `${this.method} ${this.path} HTTP/1.1\r\n${asLines(this.headers)}`,
      socket,
    });
    SENT.publish({ request: this });
  }

  noteHead({ status, statusText, headers }: Head): void {
    ANSWERED.publish({ request: this, response: { statusCode: status, statusText, headers: encodeHeaders(headers) } });
  }

  noteEnd(ending: RawHeaders | Error): void {
    this.completed = true;
    if (Array.isArray(ending)) ENDED.publish({ request: this, trailers: encodeHeaders(ending) });
    else FAILED.publish({ request: this, error: ending });
  }
}
