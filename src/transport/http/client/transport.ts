/** One HTTP call: sends its attempts, and gives the caller's handler the one result. */
import { AsyncResource } from 'node:async_hooks';
import type { Socket } from 'node:net';
import { OWN_SHORTAGE, type Report } from '../../../cluster/attempt.js';
import { Call, type Exchange } from '../../../cluster/call.js';
import type { Node } from '../../../cluster/nodes/node.js';
import type { HttpAddress } from '../../../config/address.js';
import { type RefusalReason, RefusedError, TimeoutError } from '../../../policy/errors.js';
import { dropClaimOfRefusal, type HttpReport, reportOn } from './answer.js';
import type { HttpClient } from './client.js';
import type { Connection } from './connections.js';
import { basicAuthorization } from './dialer.js';
import { notHttp, type OutgoingRequest } from './request.js';
import type { SignIn } from './sign-in.js';
import { type Breakage, type Head, Transfer, type TransferOwner } from './transfer.js';
import type { DispatchOptions, Handler } from './undici.js';
import { oneShotSource, Upload, type UploadWatcher } from './upload.js';
import { ATTEMPT, CRITICALITY, freshToken, TIMEOUT } from '../../wire.js';
import { soon } from '../../../runtime/timers.js';

/** A body declared no longer than this is read before the call starts, and then sent in one piece with its headers. */
const SMALL_BODY_BYTES = 64 * 1024;

const REPORTS: Record<Exclude<Breakage, 'bad-request'>, Report> = {
  'no-connection': { outcome: 'unsent', mayHaveRun: false },
  'own-shortage': OWN_SHORTAGE,
  'not-sent': { outcome: 'failure', mayHaveRun: false },
  lost: { outcome: 'failure', mayHaveRun: true },
  'bad-answer': { outcome: 'failure', mayHaveRun: true, isFinal: true },
};

const meansLeaving = (word: string | undefined): boolean => word === 'draining' || word === 'tripped';

export class HttpExchange implements Exchange, TransferOwner, UploadWatcher {
  readonly #client: HttpClient;
  readonly #request: OutgoingRequest;
  readonly #handler: Handler;
  /** Other calls, timers and sockets all lead here, and whatever runs on the caller's behalf must run in its context. */
  readonly #scope = new AsyncResource('WeirgateCall');
  readonly #signIn: SignIn | undefined;
  #call: Call | undefined;
  #body: DispatchOptions['body'];
  #upload: Upload | undefined;
  /** The attempt whose response has not begun, with what is needed to read it. */
  #current: { readonly transfer: Transfer; readonly node: Node; readonly token: string | undefined } | undefined;
  /** The result of the last attempt that may have run. */
  #result: Transfer | Error | undefined;
  /** What this process lacked to make a connection. */
  #shortage: Error | undefined;
  #state: 'calling' | 'delivering' | 'failed' = 'calling';

  constructor(client: HttpClient, request: OutgoingRequest, handler: Handler) {
    this.#client = client;
    this.#request = request;
    this.#handler = handler;
    this.#body = request.body;
    this.#signIn = client.signIns.for(request.authorization, request.terms.client);
  }

  start(): void {
    const source = oneShotSource(this.#body);
    const { contentLength = Infinity } = this.#request;
    if (source !== undefined) this.#upload = new Upload(source, this.#client.settings, this);
    this.#handler.onConnect(this.#abort);
    if (this.#upload === undefined || contentLength === Infinity) return this.#startCall();
    if (!(contentLength <= SMALL_BODY_BYTES)) {
      if (this.#request.terms.watcher?.mustReadAhead() !== true) return this.#startCall();
      return void this.#upload.readAhead().then(() => this.#startCall(), this.#abort);
    }
    this.#upload.readAll(contentLength).then((whole) => {
      this.#body = whole;
      this.#upload?.close();
      this.#upload = undefined;
      this.#startCall();
    }, this.#abort);
  }

  // What the call asks of us.

  send(node: Node, timeLeftMs: number, fresh: boolean): void {
    this.inScope(() => this.#send(node, timeLeftMs, fresh));
  }

  #send(node: Node, timeLeftMs: number, fresh: boolean): void {
    const { bodyIdleMs, sendHeaders } = this.#client.settings;
    const { options } = this.#request;
    const address = node.address.http;
    // The call began before a registry had listed this node.
    if (address === undefined) return soon(() => this.#abort(notHttp(node.address.id)));
    const token = sendHeaders ? freshToken() : undefined;
    const connection = this.#connectionTo(node, fresh);
    this.#request.terms.watcher?.onAttempt(connection.socket === undefined);
    const transfer = new Transfer(connection, this, bodyIdleMs, false);
    this.#current = { transfer, node, token };
    transfer.start({
      method: options.method,
      path: address.basePath + options.path,
      // Otherwise undici would take it from each request's Host, and connect anew whenever that differs.
      servername: address.hostname,
      query: options.query,
      upgrade: options.upgrade,
      reset: options.reset,
      bodyTimeout: options.bodyTimeout ?? bodyIdleMs,
      headers: this.#headersFor(address, token, timeLeftMs) as string[],
      trailerLines: this.#upload && options.trailerLines,
      body: (this.#upload?.read() ?? this.#body) as DispatchOptions['body'],
    });
  }

  canResend(): boolean {
    return this.#upload?.canReplay ?? true;
  }

  deliver(): void {
    const result = this.#result!;
    if (!(result instanceof Transfer)) return this.#failWith(result);
    this.#state = 'delivering';
    this.inScope(() => result.deliverTo(receiverFor(this.#handler, this.#scope, this.#upload)));
  }

  fail(reason: RefusalReason | 'timeout'): void {
    const { name: target } = this.#client.settings;
    if (reason === 'timeout') return this.#failWith(new TimeoutError(this.#call!.timeoutMs, { target }));
    const cause =
      reason === 'unavailable'
        ? (this.#client.pools.lastDialError ?? this.#client.control.membership.fault)
        : this.#shortage;
    this.#failWith(new RefusedError(reason, { target, cause }));
  }

  // What the transfer tells us.

  onInformation({ status, headers, statusText }: Head): void {
    this.inScope(() => this.#handler.onHeaders(status, headers, () => {}, statusText));
  }

  onSent(socket: Socket): void {
    const { watcher } = this.#request.terms;
    if (watcher === undefined) return;
    if (this.#upload === undefined && socket.writableLength === 0) return watcher.onSent();
    // Behind the last chunk, which is still to be written.
    soon(() => socket.write('', () => watcher.onSent()));
  }

  onHead(transfer: Transfer, head: Head): void {
    const { node, token } = this.#current!;
    const { settings, pools, guardProof } = this.#client;
    const report = this.inScope(() => reportOn(head, token, settings.outcomeOf));
    const { connection } = transfer;
    pools.lastDialError = undefined;
    const isLeaving = meansLeaving(report.notice) || meansLeaving(report.outcome);
    if (isLeaving || this.#signIn?.keeps(node, connection, head) === false) connection.retire();
    if (report.mayHaveRun) return this.#settle(transfer, head, report);

    const { hostHeader, path } = this.#request.options;
    const { origin, basePath } = node.address.http!;
    const host = hostHeader ?? new URL(origin).host;
    const isProved = guardProof.check(head.headers, { node, socket: connection.socket, host, path: basePath + path });
    const settle = (nothingRan: boolean): void => this.#settle(transfer, head, { ...report, mayHaveRun: !nothingRan });
    if (typeof isProved === 'boolean') settle(isProved);
    else void isProved.then(settle);
  }

  onBroken(_: Transfer, breakage: Breakage, error: Error): void {
    this.#current = undefined;
    if (breakage === 'bad-request') return this.#abort(error);
    const report = REPORTS[breakage];
    if (report.mayHaveRun) this.#keep(error);
    else if (breakage === 'own-shortage') this.#shortage = error;
    else this.#client.pools.lastDialError = error;
    this.#report(report);
  }

  // What the upload tells us.

  onStall(): void {
    if (this.#current !== undefined) this.#call?.pause();
  }

  onProgress(): void {
    if (this.#current !== undefined) this.#call?.resume();
  }

  onFault(error: Error): void {
    this.#abort(error);
  }

  inScope<Result>(work: () => Result): Result {
    return this.#scope.runInAsyncScope(work);
  }

  #startCall(): void {
    if (this.#state === 'failed') return;
    this.#call = new Call(this.#client.control, this, this.#request.terms);
    this.#call.boundTo = this.#signIn?.node;
    this.#call.start();
  }

  #connectionTo(node: Node, fresh: boolean): Connection {
    const wanted = fresh ? 'new' : this.#request.terms.idempotent === true ? 'open' : 'lasting';
    const connection = this.#signIn?.take(node) ?? this.#client.pools.of(node).take(wanted);
    connection.isPrivate = this.#signIn !== undefined;
    return connection;
  }

  #settle(transfer: Transfer, head: Head, report: HttpReport): void {
    if (this.#current?.transfer !== transfer) return;
    const { node } = this.#current;
    this.#current = undefined;
    if (report.mayHaveRun) {
      this.#client.redirects.noteResponse(head, this.#request.options, node.address.http!);
      dropClaimOfRefusal(head);
      if (report.skippedMs !== undefined) this.#request.terms.watcher?.onSkipped(report.skippedMs);
      this.#keep(transfer);
    } else transfer.discard();
    this.#report(report);
  }

  #report(report: Report): void {
    this.#call!.report(report);
    const waitsToBeSentAgain = this.#state === 'calling' && this.#current === undefined;
    if (waitsToBeSentAgain) this.#upload?.stopReader();
  }

  #headersFor({ credentials }: HttpAddress, token: string | undefined, timeLeftMs: number): unknown[] {
    const { headers, authorization, terms } = this.#request;
    const all = headers.slice();
    if (credentials !== undefined && authorization === undefined)
      all.push('authorization', basicAuthorization(credentials));
    if (token === undefined) return all;
    all.push(ATTEMPT, token);
    const criticality = terms.criticality ?? terms.serves?.criticality;
    if (criticality !== undefined) all.push(CRITICALITY, criticality);
    // The clock stands still during a streamed upload, so there is no true figure to send.
    if (this.#upload === undefined) all.push(TIMEOUT, String(Math.max(1, Math.round(timeLeftMs))));
    return all;
  }

  #keep(result: Transfer | Error | undefined): void {
    if (this.#result instanceof Transfer) this.#result.discard();
    this.#result = result;
  }

  readonly #abort = (error: Error = new DOMException('The call was aborted', 'AbortError')): void => {
    if (this.#state === 'delivering') return (this.#result as Transfer).abort(error);
    this.#call?.cancel();
    this.#failWith(error);
  };

  #failWith(error: Error): void {
    if (this.#state === 'failed') return;
    this.#state = 'failed';
    const transfer = this.#current?.transfer;
    const onEnd = transfer?.awaitsHead && this.#request.terms.watcher?.awaitOrphan(() => transfer.abort());
    if (onEnd) transfer.hangUp(onEnd);
    else transfer?.abort();
    this.#current = undefined;
    this.#keep(undefined);
    this.#upload?.close();
    this.inScope(() => this.#handler.onError(error));
  }
}

/** The rest of a response comes from its socket's context. An upload may go on meanwhile, but not after it has ended. */
function receiverFor(handler: Handler, scope: AsyncResource, upload: Upload | undefined): Handler {
  return {
    onConnect: () => {},
    onResponseStarted: () => handler.onResponseStarted?.(),
    onHeaders: (...head) => handler.onHeaders(...head),
    onUpgrade: (...upgrade) => handler.onUpgrade?.(...upgrade),
    onData: (chunk) => scope.runInAsyncScope(() => handler.onData(chunk)),
    onComplete: (trailers) => {
      upload?.close();
      scope.runInAsyncScope(() => handler.onComplete(trailers));
    },
    onError: (error) => {
      upload?.close();
      scope.runInAsyncScope(() => handler.onError(error));
    },
  };
}
