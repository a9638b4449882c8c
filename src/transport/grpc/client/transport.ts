/** One gRPC call. To the generated client it is a channel's call, and to the control an exchange. */
import { AsyncResource } from 'node:async_hooks';
import type { CallCredentials, Metadata, StatusObject } from '@grpc/grpc-js';
import { OWN_SHORTAGE, type Report } from '../../../cluster/attempt.js';
import { Call, type Exchange } from '../../../cluster/call.js';
import type { Control } from '../../../cluster/control.js';
import type { Node } from '../../../cluster/nodes/node.js';
import type { Timer } from '../../../policy/clock.js';
import { type Criticality, isCriticality } from '../../../policy/criticality.js';
import { type RefusalReason, RefusedError, TimeoutError } from '../../../policy/errors.js';
import type { Outcome, OutcomeOf } from '../../../policy/outcomes.js';
import { realClock } from '../../../runtime/clock.js';
import { currentContext } from '../../../runtime/context.js';
import { isOwnShortage } from '../../../runtime/descriptors.js';
import { askOutcomeOf } from '../../../runtime/hooks.js';
import {
  ATTEMPT,
  believedIn,
  CRITICALITY,
  freshToken,
  keyword,
  outcomeOfRefusal,
  readSeen,
  REFUSED,
  SEEN,
  targetDigest,
} from '../../wire.js';
import type { ChannelCall, Channels, Link } from './channels.js';
import { type Asked, type Limits, limitsOf } from './limits.js';
import { type MessageContext, Outbox } from './outbox.js';
import { grpc } from '../peer.js';
import { headersOf, outcomeOfCode, pushbackMsIn, textIn, withOwnFields } from '../statuses.js';
import { afterPromises, nextTurn } from '../../../runtime/timers.js';

export interface GrpcClient {
  readonly control: Control;
  readonly channels: Channels;
  readonly name: string | undefined;
  readonly replayBytes: number;
  readonly sendHeaders: boolean;
  readonly outcomeOf: OutcomeOf | undefined;
  /** The calls that have not ended. */
  readonly open: Set<GrpcExchange>;
}

export interface Method {
  readonly isStream: boolean;
  readonly isIdempotent: boolean;
}

type CallListener = Parameters<ChannelCall['start']>[1];

interface Try {
  readonly call: ChannelCall;
  readonly link: Link;
  readonly token: string | undefined;
  /** By the wall clock, as gRPC has it. */
  readonly deadline: number;
  head?: Metadata;
  readonly messages: Buffer[];
  status?: StatusObject;
}

/** The node's timer and ours run out together, and either may be heard first. */
const DEADLINE_SLACK_MS = 20;
const RECONNECT_POLL_MS = 10;
/** Longer than any connection may take, and short enough for a timer. */
const MAX_DIAL_MS = 60_000;

export class GrpcExchange implements Exchange, ChannelCall {
  readonly #client: GrpcClient;
  readonly #method: Method;
  readonly #asked: Asked;
  readonly #outbox: Outbox;
  readonly #serves = currentContext();
  /** A callback may call again, and must do so on behalf of its own request, whatever socket or timer leads to it. */
  readonly #scope = new AsyncResource('WeirgateCall');
  #metadata!: Metadata;
  #limits: Limits | undefined;
  #listener: CallListener | undefined;
  #call: Call | undefined;
  #credentials: CallCredentials | undefined;
  #current: Try | undefined;
  /** The last that may have run. A stream's is passed on as it comes. */
  #result: Try | undefined;
  #dialError: Error | undefined;
  #dialTimer: Timer | undefined;
  #wantsMessage = false;
  #mayResend = true;
  #ending: StatusObject | undefined;

  constructor(client: GrpcClient, method: Method, asked: Asked) {
    this.#client = client;
    this.#method = method;
    this.#asked = asked;
    this.#outbox = new Outbox(client.replayBytes);
  }

  // What the generated client asks of us.

  start(metadata: Metadata, listener: CallListener): void {
    this.#listener = listener;
    if (this.#ending !== undefined) return this.#tell(this.#ending);
    const { isStream, isIdempotent } = this.#method;
    const claim = keyword(textIn(metadata, CRITICALITY));
    const criticality: Criticality | undefined = isCriticality(claim) ? claim : undefined;
    const { control } = this.#client;
    const { timeoutMs, cancelledBy } = (this.#limits = limitsOf(this.#asked, isStream, control.settings.timeoutMs));
    cancelledBy?.on('cancelled', this.#onParentCancelled);
    this.#metadata = withOwnFields(metadata);
    this.#metadata.remove(CRITICALITY);
    this.#metadata.setOptions({ ...metadata.getOptions(), waitForReady: false });
    const stated = criticality ?? this.#serves?.criticality;
    if (stated !== undefined && this.#client.sendHeaders) this.#metadata.set(CRITICALITY, stated);
    this.#client.open.add(this);
    const terms = { timeoutMs, criticality, idempotent: isIdempotent && !isStream, serves: this.#serves };
    (this.#call = new Call(control, this, terms)).start();
  }

  sendMessageWithContext(context: MessageContext, message: Buffer): void {
    this.#outbox.add(context, message);
  }

  halfClose(): void {
    this.#outbox.close();
  }

  startRead(): void {
    this.#wantsMessage = true;
    if (this.#method.isStream) this.#current?.call.startRead();
  }

  cancelWithStatus(code: StatusObject['code'], details: string): void {
    this.#call?.cancel();
    this.#end({ code, details, metadata: new grpc.Metadata() });
  }

  setCredentials(credentials: CallCredentials): void {
    this.#credentials = credentials;
  }

  getPeer(): string {
    return (this.#current ?? this.#result)?.call.getPeer() ?? 'unknown';
  }

  getAuthContext(): ReturnType<ChannelCall['getAuthContext']> {
    return (this.#current ?? this.#result)?.call.getAuthContext() ?? null;
  }

  getCallNumber(): number {
    return this.#current?.call.getCallNumber() ?? -1;
  }

  // What the call asks of us.

  send(node: Node, timeLeftMs: number, fresh: boolean): void {
    const { isStream } = this.#method;
    const link = this.#client.channels.take(node, fresh);
    const deadline = isStream ? this.#limits!.deadline : Date.now() + Math.ceil(timeLeftMs);
    if (isStream) this.#call!.detach();
    // Until grpc-js has the stream, nothing else keeps its deadline, or keeps the process alive.
    if (isStream && !link.isConnected) {
      const giveUp = (): void => this.cancelWithStatus(grpc.status.DEADLINE_EXCEEDED, 'No connection was made in time');
      this.#dialTimer = realClock.setTimer(Math.min(deadline - Date.now(), MAX_DIAL_MS), giveUp);
    }
    // Before that, grpc-js would ask for the call's credentials in the context of whoever connects, and take messages
    // that could have been kept for another node.
    link.whenDialed(() => this.#scope.runInAsyncScope(() => this.#begin(link, deadline)));
  }

  canResend(): boolean {
    return this.#mayResend && this.#outbox.canReplay;
  }

  deliver(): void {
    const { head, messages, status } = this.#result!;
    this.#inContext((listener) => {
      if (head !== undefined) listener.onReceiveMetadata(withOwnFields(head));
      for (const message of messages) listener.onReceiveMessage(message);
    });
    if (status !== undefined) this.#end({ ...status, metadata: withOwnFields(status.metadata) });
  }

  fail(reason: RefusalReason | 'timeout'): void {
    const { name: target, control } = this.#client;
    const cause = reason === 'unavailable' ? (this.#dialError ?? control.membership.fault) : undefined;
    const error =
      reason === 'timeout'
        ? new TimeoutError(this.#call!.timeoutMs, { target })
        : new RefusedError(reason, { target, cause });
    const code = reason === 'timeout' || reason === 'expired' ? grpc.status.DEADLINE_EXCEEDED : grpc.status.UNAVAILABLE;
    this.#end({
      code,
      details: error.message,
      metadata: withOwnFields(undefined, reason === 'timeout' ? {} : { [REFUSED]: reason }),
    });
  }

  // What an attempt tells us.

  #onHead(attempt: Try, head: Metadata): void {
    if (attempt !== this.#current) return;
    attempt.head = head;
    if (!this.#method.isStream) return;
    // The handler has it. A refusal comes with no head.
    this.#outbox.stopKeeping();
    this.#result = attempt;
    this.#report(attempt, { outcome: 'success', mayHaveRun: true, notice: noticesIn(head, attempt).notice });
  }

  #onMessage(attempt: Try, message: Buffer): void {
    if (attempt !== this.#current) return;
    if (this.#method.isStream) {
      this.#wantsMessage = false;
      return this.#inContext((listener) => listener.onReceiveMessage(message));
    }
    // The client reports a second message as the fault that it is, and needs no third.
    if (attempt.messages.length < 2) attempt.messages.push(message);
    attempt.call.startRead();
  }

  #onStatus(attempt: Try, status: StatusObject): void {
    const { call, link } = attempt;
    link.release();
    if (attempt !== this.#current) return;
    this.#current = undefined;
    this.#outbox.sendTo(undefined);
    if (this.#result === attempt) return this.#end({ ...status, metadata: withOwnFields(status.metadata) });
    if (link.wasUnsent(call, status)) return this.#noteUnsent(link, status.details);
    const isLate = status.code === grpc.status.DEADLINE_EXCEEDED && Date.now() >= attempt.deadline - DEADLINE_SLACK_MS;
    if (isLate && !this.#method.isStream) return this.#call!.timeOut();
    // Such as credentials that could not be made. The node had no part in it.
    if (isLate || link.hadNoStream(call)) return this.cancelWithStatus(status.code, status.details);

    const { refusal: claimed, notice } = noticesIn(status.metadata, attempt);
    const refusal = status.code === grpc.status.OK || attempt.head !== undefined ? undefined : claimed;
    const retryAfterMs = pushbackMsIn(status.metadata);
    this.#mayResend = retryAfterMs !== Infinity;
    const mayHaveRun = refusal === undefined || !this.#isOwnRefusal(attempt, status.metadata);
    if (mayHaveRun) this.#result = Object.assign(attempt, { status });
    const outcome = refusal === undefined ? this.#outcomeOf(status) : outcomeOfRefusal(refusal);
    this.#report(attempt, { outcome, mayHaveRun, notice, retryAfterMs });
  }

  #begin(link: Link, deadline: number): void {
    this.#dialTimer?.cancel();
    if (this.#ending !== undefined || link.isClosed) {
      link.release();
      return this.#noteUnsent(link, 'The channel was closed');
    }
    const [path, , host] = this.#asked;
    const call = link.channel.createCall(path, deadline, host, null, null);
    const token = this.#client.sendHeaders ? freshToken() : undefined;
    const attempt: Try = (this.#current = { call, link, token, deadline, messages: [] });
    const metadata = this.#metadata.clone();
    if (token !== undefined) metadata.set(ATTEMPT, token);
    if (this.#credentials !== undefined) call.setCredentials(this.#credentials);
    call.start(metadata, {
      onReceiveMetadata: (head) => this.#onHead(attempt, head),
      onReceiveMessage: (message: Buffer) => this.#onMessage(attempt, message),
      onReceiveStatus: (status) => this.#scope.runInAsyncScope(() => this.#onStatus(attempt, status)),
    });
    if (!this.#method.isStream || this.#wantsMessage) call.startRead();
    this.#writeOnceConnected(attempt);
  }

  /** On a channel that has failed, the call most likely ends as unsent first. */
  #writeOnceConnected(attempt: Try): void {
    if (attempt !== this.#current) return;
    if (attempt.link.isConnected) this.#outbox.sendTo(attempt.call);
    else realClock.setBackgroundTimer(RECONNECT_POLL_MS, () => this.#writeOnceConnected(attempt));
  }

  #noteUnsent(link: Link, details: string): void {
    if (this.#ending !== undefined) return;
    link.retire();
    this.#dialError = link.faultOf(details);
    this.#call!.report(isOwnShortage(this.#dialError) ? OWN_SHORTAGE : { outcome: 'unsent', mayHaveRun: false });
  }

  /** A service with no guard may have done its work, passed our metadata on, and relayed the refusal of another. */
  #isOwnRefusal({ link }: Try, metadata: Metadata): boolean {
    const [path, , host] = this.#asked;
    const seen = readSeen(textIn(metadata, SEEN));
    return seen === undefined || seen.target === targetDigest(host ?? link.authority, path);
  }

  readonly #onParentCancelled = (): void => this.cancelWithStatus(grpc.status.CANCELLED, 'Cancelled by parent call');

  #outcomeOf({ code, metadata }: StatusObject): Outcome {
    const { outcomeOf } = this.#client;
    return (outcomeOf && askOutcomeOf(outcomeOf, { code, headers: headersOf(metadata) })) ?? outcomeOfCode(code);
  }

  #report({ link, token }: Try, report: Report): void {
    if ([report.notice, report.outcome].some((word) => word === 'draining' || word === 'tripped')) link.retire();
    this.#call!.report({ ...report, carriesNotices: token !== undefined });
  }

  #end(status: StatusObject): void {
    if (this.#ending !== undefined) return;
    this.#ending = status;
    this.#dialTimer?.cancel();
    this.#client.open.delete(this);
    this.#limits?.cancelledBy?.off('cancelled', this.#onParentCancelled);
    const attempt = this.#current;
    this.#current = undefined;
    // grpc-js misses a cancellation in the turn in which the call began, and the node's handler would wait for good.
    if (attempt !== undefined) nextTurn(() => attempt.call.cancelWithStatus(status.code, status.details));
    this.#tell(status);
    this.#outbox.discard();
  }

  /** Never inside the client's own call to us. */
  #tell(status: StatusObject): void {
    if (this.#listener !== undefined) afterPromises(() => this.#inContext((each) => each.onReceiveStatus(status)));
  }

  #inContext(tell: (listener: CallListener) => void): void {
    this.#scope.runInAsyncScope(tell, undefined, this.#listener!);
  }
}

function noticesIn(metadata: Metadata, { token }: Try): ReturnType<typeof believedIn> {
  return believedIn((name) => textIn(metadata, name), token);
}
