/** One HTTP call: sends its attempts, and gives its receiver the one result. */
import { AsyncResource } from 'node:async_hooks';
import type { Duplex } from 'node:stream';
import type { Attempt, Transport } from '../../../cluster/attempt.js';
import { Call } from '../../../cluster/call.js';
import { type RefusalReason, RefusedError, TimeoutError } from '../../../policy/errors.js';
import { soon } from '../../../runtime/timers.js';
import type { RawHeaders } from '../raw-headers.js';
import { HttpAttempt, type HttpCall, type HttpResult } from './attempt.js';
import { Readings } from './body.js';
import type { BodyReceiver, Head, Receiver } from './receiver.js';
import { notHttp, type OutgoingRequest, SMALL_BODY_BYTES } from './request.js';
import type { HttpShared } from './shared.js';
import type { SignIn } from './sign-in.js';
import { Transfer } from './transfer.js';
import { Upload, type UploadWatcher } from './upload.js';
import { WaitAllowance } from './wait-allowance.js';

export class HttpTransport implements Transport<HttpResult>, HttpCall, UploadWatcher, BodyReceiver {
  readonly shared: HttpShared;
  readonly request: OutgoingRequest;
  readonly receiver: Receiver;
  readonly idleMs: number;
  readonly inBackground = false;
  readonly signIn: SignIn | undefined;
  body: Uint8Array | Readings | undefined;
  upload: Upload | undefined;
  /** Other calls, timers and sockets all lead here, and whatever runs on the caller's behalf must run in its context. */
  readonly #scope = new AsyncResource('WeirgateCall');
  #call: Call<HttpResult> | undefined;
  /** The only one that an upload can be feeding. */
  #latest: Attempt<HttpResult> | undefined;
  #delivering: Transfer | undefined;
  #shortage: Error | undefined;
  #allowance: WaitAllowance | undefined;
  #hasFailed = false;

  constructor(shared: HttpShared, request: OutgoingRequest, receiver: Receiver) {
    this.shared = shared;
    this.request = request;
    this.receiver = receiver;
    // A gRPC stream may be quiet for as long as its two ends like.
    this.idleMs = request.terms.grpcDeadline === undefined ? shared.settings.bodyIdleMs : Infinity;
    this.signIn = shared.signIns.for(request.authorization, request.terms.client);
  }

  start(): void {
    const { body, contentLength = Infinity } = this.request;
    const { replayBytes } = this.shared.settings;
    if (body === undefined || body instanceof Uint8Array || body instanceof Readings) this.body = body;
    else this.upload = new Upload(body, { replayBytes, bodyIdleMs: this.idleMs }, this);
    this.receiver.onConnect(this.abort);
    if (this.upload === undefined || contentLength === Infinity) return this.#startCall();
    if (!(contentLength <= SMALL_BODY_BYTES)) {
      if (this.request.terms.watcher?.mustReadAhead() !== true) return this.#startCall();
      return void this.upload.readAhead().then(() => this.#startCall(), this.abort);
    }
    this.upload.readAll(contentLength).then((whole) => {
      this.body = whole.length === 0 ? undefined : whole;
      this.upload?.close();
      this.upload = undefined;
      this.#startCall();
    }, this.abort);
  }

  // What the call asks of us.

  get canOverlap(): boolean {
    return this.upload === undefined && this.signIn === undefined && this.request.mayOverlap;
  }

  send(attempt: Attempt<HttpResult>): void {
    const { http, id } = attempt.node.address;
    this.#latest = attempt;
    this.#allowance?.stop();
    // The call began before a registry had listed this node.
    if (http === undefined) soon(() => this.abort(notHttp(id)));
    else this.inScope(() => new HttpAttempt(this, attempt, http).send());
  }

  canResend(): boolean {
    return this.upload?.canReplay ?? true;
  }

  deliver(result: HttpResult): void {
    if (!(result instanceof Transfer)) return this.#failWith(result);
    this.#delivering = result;
    this.#allowance?.stop();
    this.upload?.stopKeeping();
    this.inScope(() => result.deliverTo(this));
  }

  discard(result: HttpResult): void {
    if (result instanceof Transfer) result.discard();
  }

  fail(reason: RefusalReason | 'timeout'): void {
    const { settings, pools, control } = this.shared;
    const target = settings.name;
    if (reason === 'timeout') return this.#failWith(new TimeoutError(this.#call!.timeoutMs, { target }));
    const cause = reason === 'unavailable' ? (pools.lastDialError ?? control.membership.fault) : this.#shortage;
    this.#failWith(new RefusedError(reason, { target, cause }));
  }

  // The answer that is delivered. An upload may go on meanwhile, but not after it has ended.

  onHead(head: Head, resume: () => void): boolean | void {
    return this.receiver.onHead(head, resume);
  }

  onUpgrade(head: Head, socket: Duplex): void {
    this.receiver.onUpgrade(head, socket);
  }

  onData(chunk: Buffer): boolean | void {
    return this.inScope(() => this.receiver.onData(chunk));
  }

  onComplete(trailers: RawHeaders): void {
    this.upload?.close();
    this.inScope(() => this.receiver.onComplete(trailers));
  }

  onError(error: Error): void {
    this.upload?.close();
    this.inScope(() => this.receiver.onError(error));
  }

  // What the attempts and the upload tell us.

  timeOut(): void {
    this.#call!.timeOut();
  }

  noteShortage(error: Error): void {
    this.#shortage = error;
  }

  afterAttempt(): void {
    const waitsToBeSentAgain = this.#delivering === undefined && !this.#hasFailed && !this.#call!.hasOpenAttempt;
    if (!waitsToBeSentAgain) return;
    this.#allowance?.start();
    this.upload?.stopReader();
  }

  onStall(): void {
    this.#latest?.pause();
  }

  onProgress(since: number): void {
    this.#latest?.resume(since);
  }

  onFault(error: Error): void {
    this.abort(error);
  }

  inScope<Result>(work: () => Result): Result {
    return this.#scope.runInAsyncScope(work);
  }

  readonly abort = (error: Error = new DOMException('The call was aborted', 'AbortError')): void => {
    if (this.#delivering !== undefined) return this.#delivering.abort(error);
    this.#call?.cancel();
    this.#failWith(error);
  };

  #startCall(): void {
    if (this.#hasFailed) return;
    const { control } = this.shared;
    const { terms } = this.request;
    const call = (this.#call = new Call(control, this, terms, this.signIn?.node));
    if (terms.maxWaitMs !== undefined)
      this.#allowance = new WaitAllowance(terms.maxWaitMs, control.clock, () => control.queue.expire(call));
    call.start();
    if (call.isWaiting) this.#allowance?.start();
  }

  #failWith(error: Error): void {
    if (this.#hasFailed) return;
    this.#hasFailed = true;
    this.#allowance?.stop();
    this.onError(error);
  }
}
