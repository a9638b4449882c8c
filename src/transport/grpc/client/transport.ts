/** One gRPC call. To the generated client it is a channel's call, and to the control a transport. */
import { AsyncResource } from 'node:async_hooks';
import type { CallCredentials, Metadata, StatusObject } from '@grpc/grpc-js';
import {
  type Attempt,
  meansLeaving,
  OWN_SHORTAGE,
  type Report,
  type Transport,
  UNPROCESSED,
} from '../../../cluster/attempt.js';
import { Call } from '../../../cluster/call.js';
import type { Control } from '../../../cluster/control.js';
import type { CallLabels } from '../../../cluster/labels.js';
import type { Timer } from '../../../policy/clock.js';
import { type Criticality, isCriticality } from '../../../policy/criticality.js';
import { type RefusalReason, RefusedError, TimeoutError } from '../../../policy/errors.js';
import type { Outcome, OutcomeOf } from '../../../policy/outcomes.js';
import { realClock } from '../../../runtime/clock.js';
import { currentContext } from '../../../runtime/context.js';
import { messageWithCause } from '../../../text/printable.js';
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
  TENANT,
  tenantOnWire,
} from '../../wire.js';
import type { ChannelCall, Channels, Link } from './channels.js';
import { type Asked, type Limits, limitsOf } from './limits.js';
import { type MessageContext, Outbox } from './outbox.js';
import { fateOfStreams, isOverOwnSizeLimit } from './own-statuses.js';
import { grpc } from '../peer.js';
import { headersOf, textIn, withOwnFields } from '../metadata.js';
import { DEADLINE_SLACK_MS, outcomeOfCode, PUSHBACK, readPushbackMs } from '../wire.js';
import { afterPromises, nextTurn } from '../../../runtime/timers.js';

export interface GrpcClient {
  readonly control: Control;
  readonly channels: Channels;
  readonly name: string | undefined;
  readonly replayBytes: number;
  readonly sendHeaders: boolean;
  readonly outcomeOf: OutcomeOf | undefined;
  /** The calls that have not ended. */
  readonly open: Set<GrpcTransport>;
}

export interface Method {
  readonly isStream: boolean;
  readonly isIdempotent: boolean;
}

type CallListener = Parameters<ChannelCall['start']>[1];

/** An attempt that grpc-js has been given, and what has come of it so far. */
interface GrpcAttempt {
  readonly attempt: Attempt<GrpcAttempt>;
  readonly call: ChannelCall;
  readonly link: Link;
  readonly token: string | undefined;
  /** By the wall clock, as gRPC has it. */
  readonly deadline: number;
  head?: Metadata;
  readonly messages: Buffer[];
  status?: StatusObject;
}

const RECONNECT_POLL_MS = 10;
/** Longer than any connection may take, and short enough for a timer. */
const MAX_DIAL_MS = 60_000;

export class GrpcTransport implements Transport<GrpcAttempt>, ChannelCall {
  /** Only unary calls are idempotent, and the outbox always keeps their one message. */
  readonly canOverlap = true;
  readonly #client: GrpcClient;
  readonly #method: Method;
  readonly #asked: Asked;
  readonly #labels: CallLabels | undefined;
  readonly #outbox: Outbox;
  readonly #serves = currentContext();
  /** A callback may call again, and must do so on behalf of its own request, whatever socket or timer leads to it. */
  readonly #scope = new AsyncResource('WeirgateCall');
  #metadata!: Metadata;
  #limits: Limits | undefined;
  #listener: CallListener | undefined;
  #call: Call<GrpcAttempt> | undefined;
  #credentials: CallCredentials | undefined;
  /** The attempts under way. A stream has one at most. */
  #open: readonly GrpcAttempt[] = [];
  /** The one whose answer the caller gets. A stream's is passed on as it comes. */
  #result: GrpcAttempt | undefined;
  #dialError: Error | undefined;
  #dialTimer: Timer | undefined;
  #wantsMessage = false;
  #mayResend = true;
  #ending: StatusObject | undefined;

  constructor(client: GrpcClient, method: Method, asked: Asked, labels: CallLabels | undefined) {
    this.#client = client;
    this.#method = method;
    this.#asked = asked;
    this.#labels = labels;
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
    this.#metadata.remove(TENANT);
    this.#metadata.setOptions({ ...metadata.getOptions(), waitForReady: false });
    const stated = criticality ?? this.#serves?.criticality;
    if (stated !== undefined && this.#client.sendHeaders) this.#metadata.set(CRITICALITY, stated);
    this.#client.open.add(this);
    const terms = {
      timeoutMs,
      criticality,
      route: this.#labels?.route ?? this.#asked[0],
      tenant: this.#labels?.tenant,
      key: this.#labels?.key,
      idempotent: isIdempotent && !isStream,
      serves: this.#serves,
    };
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
    if (this.#method.isStream) this.#open[0]?.call.startRead();
  }

  cancelWithStatus(code: StatusObject['code'], details: string): void {
    this.#call?.cancel();
    this.#end({ code, details, metadata: new grpc.Metadata() });
  }

  setCredentials(credentials: CallCredentials): void {
    this.#credentials = credentials;
  }

  getPeer(): string {
    return (this.#open[0] ?? this.#result)?.call.getPeer() ?? 'unknown';
  }

  getAuthContext(): ReturnType<ChannelCall['getAuthContext']> {
    return (this.#open[0] ?? this.#result)?.call.getAuthContext() ?? null;
  }

  getCallNumber(): number {
    return this.#open[0]?.call.getCallNumber() ?? -1;
  }

  // What the call asks of us.

  send(attempt: Attempt<GrpcAttempt>): void {
    const { isStream } = this.#method;
    const link = this.#client.channels.take(attempt.node, attempt.needsNewConnection);
    const deadline = isStream ? this.#limits!.deadline : Date.now() + Math.ceil(attempt.timeLeftMs);
    if (isStream) attempt.detach();
    // Until grpc-js has the stream, nothing else keeps its deadline, or keeps the process alive.
    if (isStream && !link.isConnected) {
      const giveUp = (): void => this.cancelWithStatus(grpc.status.DEADLINE_EXCEEDED, 'No connection was made in time');
      this.#dialTimer = realClock.setTimer(Math.min(deadline - Date.now(), MAX_DIAL_MS), giveUp);
    }
    // Before that, grpc-js would ask for the call's credentials in the context of whoever connects, and take messages
    // that could have been kept for another node.
    link.whenDialed(() => this.#scope.runInAsyncScope(() => this.#begin(attempt, link, deadline)));
  }

  canResend(): boolean {
    return this.#mayResend && this.#outbox.canReplay;
  }

  deliver(result: GrpcAttempt): void {
    const { head, messages, status } = (this.#result = result);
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
      details: messageWithCause(error),
      metadata: withOwnFields(undefined, reason === 'timeout' ? {} : { [REFUSED]: reason }),
    });
  }

  // What an attempt tells us.

  #onHead(sent: GrpcAttempt, head: Metadata): void {
    if (!this.#open.includes(sent)) return;
    // A unary call's head is kept until its answer, since another attempt may replace it.
    sent.head = head;
    if (!this.#method.isStream) return;
    // The handler has it. A refusal comes with no head.
    this.#outbox.stopKeeping();
    this.#report(sent, { outcome: 'success', mayHaveRun: true, staysOpen: true, notice: noticesIn(head, sent).notice });
  }

  #onMessage(sent: GrpcAttempt, message: Buffer): void {
    if (!this.#open.includes(sent)) return;
    if (this.#method.isStream) {
      this.#wantsMessage = false;
      return this.#inContext((listener) => listener.onReceiveMessage(message));
    }
    // The client reports a second message as the fault that it is, and needs no third.
    if (sent.messages.length < 2) sent.messages.push(message);
    sent.call.startRead();
  }

  #onStatus(sent: GrpcAttempt, status: StatusObject): void {
    const { call, link } = sent;
    link.release();
    if (!this.#open.includes(sent)) return;
    this.#open = this.#open.filter((each) => each !== sent);
    this.#outbox.stopSendingTo(call);
    if (this.#result === sent) {
      // A stream's deadline is its caller's way to end it.
      const mayBeBroken = status.code !== grpc.status.OK && status.code !== grpc.status.DEADLINE_EXCEEDED;
      sent.attempt.end(mayBeBroken && this.#outcomeOf(status, fateOfStreams(call) === 'reset') === 'failure');
      return this.#end({ ...status, metadata: withOwnFields(status.metadata) });
    }
    if (link.wasUnsent(call, status)) return this.#noteUnsent(sent.attempt, link, status.details);
    const isLate = status.code === grpc.status.DEADLINE_EXCEEDED && Date.now() >= sent.deadline - DEADLINE_SLACK_MS;
    if (isLate && !this.#method.isStream) return this.#call!.timeOut();
    // Such as credentials that could not be made. The node had no part in it.
    const isOwnFault = link.hadNoStream(call) || isOverOwnSizeLimit(status);
    if (isLate || isOwnFault) return this.cancelWithStatus(status.code, status.details);
    const fate = status.code === grpc.status.OK ? 'answered' : fateOfStreams(call);
    if (fate === 'unprocessed' && sent.head === undefined) return this.#report(sent, UNPROCESSED);

    const { refusal: claimed, notice } = noticesIn(status.metadata, sent);
    const refusal = status.code === grpc.status.OK || sent.head !== undefined ? undefined : claimed;
    const retryAfterMs = readPushbackMs(textIn(status.metadata, PUSHBACK));
    this.#mayResend &&= retryAfterMs !== Infinity;
    const mayHaveRun = refusal === undefined || !this.#isOwnRefusal(sent, status.metadata);
    sent.status = status;
    sent.attempt.observer?.noteAnswer(undefined, status.code);
    const outcome = refusal === undefined ? this.#outcomeOf(status, fate === 'reset') : outcomeOfRefusal(refusal);
    this.#report(sent, { outcome, mayHaveRun, notice, retryAfterMs, isRejection: status.code !== grpc.status.OK });
  }

  #begin(attempt: Attempt<GrpcAttempt>, link: Link, deadline: number): void {
    this.#dialTimer?.cancel();
    if (this.#ending !== undefined || link.isClosed) {
      link.release();
      return this.#noteUnsent(attempt, link, 'The channel was closed');
    }
    const [path, , host] = this.#asked;
    const call = link.channel.createCall(path, deadline, host, null, null);
    const token = this.#client.sendHeaders ? freshToken() : undefined;
    const sent: GrpcAttempt = { attempt, call, link, token, deadline, messages: [] };
    this.#open = [...this.#open, sent];
    const metadata = this.#metadata.clone();
    if (token !== undefined) metadata.set(ATTEMPT, token);
    if (token !== undefined && attempt.tenant !== undefined) metadata.set(TENANT, tenantOnWire(attempt.tenant));
    for (const [name, value] of Object.entries(attempt.observer?.traceFields ?? {})) metadata.set(name, value);
    if (this.#credentials !== undefined) call.setCredentials(this.#credentials);
    call.start(metadata, {
      onReceiveMetadata: (head) => this.#onHead(sent, head),
      onReceiveMessage: (message: Buffer) => this.#onMessage(sent, message),
      onReceiveStatus: (status) => this.#scope.runInAsyncScope(() => this.#onStatus(sent, status)),
    });
    if (!this.#method.isStream || this.#wantsMessage) call.startRead();
    this.#writeOnceConnected(sent);
  }

  /** On a channel that has failed, the call most likely ends as unsent first. */
  #writeOnceConnected(sent: GrpcAttempt): void {
    if (!this.#open.includes(sent)) return;
    if (sent.link.isConnected) this.#outbox.sendTo(sent.call);
    else realClock.setBackgroundTimer(RECONNECT_POLL_MS, () => this.#writeOnceConnected(sent));
  }

  #noteUnsent(attempt: Attempt<GrpcAttempt>, link: Link, details: string): void {
    if (this.#ending !== undefined) return;
    link.retire();
    this.#dialError = link.faultOf(details);
    attempt.observer?.noteError(this.#dialError);
    attempt.settle(isOwnShortage(this.#dialError) ? OWN_SHORTAGE : { outcome: 'unsent', mayHaveRun: false });
  }

  /** A service with no guard may have done its work, passed our metadata on, and relayed the refusal of another. */
  #isOwnRefusal({ link }: GrpcAttempt, metadata: Metadata): boolean {
    const [path, , host] = this.#asked;
    const seen = readSeen(textIn(metadata, SEEN));
    return seen === undefined || seen.target === targetDigest(host ?? link.authority, path);
  }

  readonly #onParentCancelled = (): void => this.cancelWithStatus(grpc.status.CANCELLED, 'Cancelled by parent call');

  #outcomeOf({ code, metadata }: StatusObject, wasReset: boolean): Outcome {
    const { outcomeOf } = this.#client;
    const usual = wasReset ? 'failure' : outcomeOfCode(code);
    return (outcomeOf && askOutcomeOf(outcomeOf, { code, headers: headersOf(metadata) })) ?? usual;
  }

  #report(sent: GrpcAttempt, report: Report): void {
    if (meansLeaving(report.notice) || meansLeaving(report.outcome)) sent.link.retire();
    sent.attempt.settle({ ...report, carriesNotices: sent.token !== undefined }, sent);
  }

  #end(status: StatusObject): void {
    if (this.#ending !== undefined) return;
    this.#ending = status;
    this.#dialTimer?.cancel();
    this.#client.open.delete(this);
    this.#limits?.cancelledBy?.off('cancelled', this.#onParentCancelled);
    const code = status.code === grpc.status.OK ? grpc.status.CANCELLED : status.code;
    for (const { attempt, call } of this.#open) {
      attempt.end(false);
      // grpc-js misses a cancellation in the turn in which the call began, and the node's handler would wait for good.
      nextTurn(() => call.cancelWithStatus(code, status.details));
    }
    this.#open = [];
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

function noticesIn(metadata: Metadata, { token }: GrpcAttempt): ReturnType<typeof believedIn> {
  return believedIn((name) => textIn(metadata, name), token);
}
