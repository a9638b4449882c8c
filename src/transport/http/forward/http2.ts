/** Passes a stream of a `node:http2` server on to a cluster, and the answer back. */
import type { OutgoingHttpHeaders, ServerHttp2Stream, ServerStreamResponseOptions } from 'node:http2';
import { atEndOfTurn } from '../../../runtime/end-of-turn.js';
import { CODE, GRPC_MESSAGE, GRPC_STATUS } from '../../grpc/wire.js';
import type { Head, Receiver } from '../client/receiver.js';
import { endToEnd, withoutHeader } from '../hop-by-hop.js';
import { asFields, withoutPseudoHeaders } from '../http2.js';
import { type RawHeaders } from '../raw-headers.js';
import type { RequestHead } from '../server/downstream.js';
import type { Http2Downstream } from '../server/http2/downstream.js';
import {
  fieldsToPassOn,
  type ForwardedRequest,
  type Forwarding,
  headersForClient,
  MAX_HELD_BYTES,
  type Passage,
  trailersForNode,
} from './passage.js';

/** What a client's own HTTP/2 layer makes of a lost connection. */
const CUT_SHORT = { [GRPC_STATUS]: String(CODE.UNAVAILABLE), [GRPC_MESSAGE]: 'the answer was cut short' };
const MAX_UNREAD_HINTS = 10;
/** nghttp2, which most clients use, ends the whole connection for a larger one. */
const MAX_FIELD_BYTES = 65_536;
const RESET_CONTENT = 205;

export class Http2Forwarding implements Forwarding, Receiver {
  readonly request: RequestHead;
  readonly client: ServerHttp2Stream;
  readonly #downstream: Http2Downstream;
  readonly #maxHeaderBytes: number;
  #passage!: Passage;
  #resume: (() => void) | undefined;
  /** The head and the first of the body, until they are written. Only then is it known whether trailers may follow. */
  #held: { readonly status: number; readonly headers: string[]; readonly chunks: Buffer[] } | undefined;
  #heldBytes = 0;
  #hints = 0;
  #isOver = false;

  constructor(downstream: Http2Downstream, maxHeaderBytes: number) {
    this.#downstream = downstream;
    this.#maxHeaderBytes = maxHeaderBytes;
    this.request = downstream.request;
    this.client = downstream.body;
    const { headers } = this.request;
    // RFC 9113, section 8.3.1.
    headers.host = (headers[':authority'] as string | undefined) ?? headers.host;
  }

  get isGrpc(): boolean {
    return this.#downstream.isGrpc;
  }

  get isGone(): boolean {
    return this.#downstream.isGone;
  }

  fault(): ReturnType<Forwarding['fault']> {
    const { rawHeaders, headers } = this.request;
    let bytes = 0;
    let isHostInDoubt = false;
    for (let i = 0; i < rawHeaders.length; i += 2) {
      bytes += rawHeaders[i]!.length + rawHeaders[i + 1]!.length;
      isHostInDoubt ||= rawHeaders[i] === 'host' && rawHeaders[i + 1]!.toLowerCase() !== headers.host!.toLowerCase();
    }
    if (bytes > this.#maxHeaderBytes) return { status: 431, words: 'the headers are too large' };
    if (isHostInDoubt) return { status: 400, words: 'more than one Host' };
    if (headers.expect === undefined || headers.expect.toLowerCase() === '100-continue') return undefined;
    return { status: 417, words: 'unknown expectation' };
  }

  forward(passage: Passage): void {
    const downstream = this.#downstream;
    const { method, url, headers, rawHeaders } = this.request;
    const body = this.#body();
    const isStreamed = body !== null && !Buffer.isBuffer(body);
    const mayTrail = isStreamed && headers['content-length'] === undefined && !downstream.isGrpc;
    let given = endToEnd(withoutPseudoHeaders(rawHeaders));
    // RFC 9113, section 8.2.3. Node has joined them.
    if (headers.cookie !== undefined) given = [...withoutHeader(given, 'cookie'), 'cookie', headers.cookie];
    given.push('via', `2 ${passage.via}`);
    this.#passage = passage;
    if (headers.expect !== undefined && isStreamed) this.client.additionalHeaders({ ':status': 100 });
    const request: ForwardedRequest = {
      origin: `http://${headers.host}`,
      method: method!,
      path: url!,
      headers: mayTrail ? given : withoutHeader(given, 'trailer'),
      upgrade: undefined,
      hostHeader: undefined,
      body,
      trailers: mayTrail ? () => trailersForNode(downstream.trailers?.[2] ?? []) : undefined,
    };
    passage.dispatch(request, this);
  }

  cutShort(): void {
    if (this.isGone) return;
    if (this.isGrpc) this.#end({ ...CUT_SHORT });
    // With no error, the reset would have the code of an answer that is whole.
    else this.client.destroy(new Error('The answer was cut short'));
  }

  discardRest(): void {
    this.#downstream.discardRest();
  }

  onceOver(listener: () => void): void {
    this.#downstream.onceOver(listener);
  }

  // What the call tells it.

  onConnect(abort: () => void): void {
    this.onceOver(() => {
      if (this.#isOver) return;
      this.#isOver = true;
      abort();
    });
  }

  onInformation({ status, headers }: Head): void {
    // A client that asked for a 100 has had ours. No flow control holds back the others.
    if (status === 100 || this.isGone || this.client.headersSent || ++this.#hints > MAX_UNREAD_HINTS) return;
    const fields = withoutHeader(fieldsToPassOn(headers), 'content-length');
    try {
      if (fit(fields)) this.client.additionalHeaders(asFields(fields, { ':status': status }));
    } catch {
      // The client can do without a hint that HTTP/2 cannot carry.
    }
  }

  onHead(head: Head, resume: () => void): void {
    const { status } = head;
    if (status > 599) throw new Error(`The answer has the status ${status}, which HTTP/2 cannot carry`);
    const given = headersForClient(head, this.request.method!, this.#passage.via);
    if (!fit(given)) throw new Error('The answer has a header that is too large for HTTP/2');
    // Its body is dropped.
    const headers = status === RESET_CONTENT ? withoutHeader(given, 'content-length') : given;
    this.#resume = resume;
    this.#held = { status, headers, chunks: [] };
    atEndOfTurn(this);
  }

  onUpgrade(_: Head, socket: { destroy(): void }): void {
    socket.destroy();
    this.onError(new Error('The node switched protocols unasked'));
  }

  onData(chunk: Buffer): boolean {
    if (this.#held !== undefined && (this.#heldBytes += chunk.length) <= MAX_HELD_BYTES)
      return this.#held.chunks.push(chunk) > 0;
    this.flush();
    const stream = this.client;
    this.#downstream.moves++;
    if (stream.writableEnded || stream.destroyed || stream.write(chunk)) return true;
    if (this.#resume !== undefined) stream.on('drain', this.#resume);
    this.#resume = undefined;
    return false;
  }

  onComplete(raw: RawHeaders): void {
    const held = this.#held;
    this.#isOver = true;
    if (held === undefined || raw.length > 0) {
      this.flush();
      return fit(raw) ? this.#end(asFields(fieldsToPassOn(raw))) : this.cutShort();
    }
    this.#held = undefined;
    if (this.isGone) return;
    // This keeps gRPC's answer that is only a status in one frame, as its clients need it.
    const endStream = held.chunks.length === 0 || this.#downstream.takesNoBody(held.status);
    if (!this.#respond(held, { endStream })) return;
    if (!endStream) this.client.end(joined(held.chunks));
    this.discardRest();
  }

  onError(error: Error): void {
    if (this.#isOver) return;
    this.#isOver = true;
    this.flush();
    this.#passage.onError(error);
  }

  flush(): void {
    const held = this.#held;
    this.#held = undefined;
    if (held === undefined || this.isGone) return;
    const endStream = this.#downstream.takesNoBody(held.status);
    if (!this.#respond(held, { endStream, waitForTrailers: !endStream })) return;
    if (!endStream && held.chunks.length > 0) this.client.write(joined(held.chunks));
  }

  /** Node throws for a head that HTTP/2 cannot carry, which must cost only this stream. Returns whether it was written. */
  #respond({ status, headers }: { status: number; headers: string[] }, options: ServerStreamResponseOptions): boolean {
    try {
      this.#downstream.respond(status, headers, options);
      return true;
    } catch (error) {
      this.client.destroy(error as Error);
      return false;
    }
  }

  #end(trailers: OutgoingHttpHeaders): void {
    if (this.isGone) return;
    if (!this.client.writableEnded) this.#downstream.sendTrailers(trailers);
    this.discardRest();
  }

  #body(): ForwardedRequest['body'] {
    const { isComplete, trailers } = this.#downstream;
    if (this.client.endAfterHeaders) return null;
    if (isComplete && trailers === undefined) return this.client.read() as Buffer | null;
    return this.#chunks() as unknown as ForwardedRequest['body'];
  }

  async *#chunks(): AsyncGenerator<Buffer> {
    // The stream must outlive a refusal, or there would be none left to report it on.
    for await (const chunk of this.client.iterator({ destroyOnReturn: false })) {
      this.#downstream.moves++;
      yield chunk as Buffer;
    }
    if (!this.#downstream.isComplete) throw new Error("The request's body was cut short");
  }
}

const fit = (fields: readonly string[]): boolean => fields.every(({ length }) => length < MAX_FIELD_BYTES);

const joined = (chunks: Buffer[]): Buffer => (chunks.length === 1 ? chunks[0]! : Buffer.concat(chunks));
