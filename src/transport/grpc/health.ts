/** `grpc.health.v1`, from both sides. Its two messages have one field each, which is not worth a protobuf library. */
import type { Metadata, ServerUnaryCall, ServerWritableStream, sendUnaryData, Server } from '@grpc/grpc-js';
import type { OnPulse, Pulse } from '../../cluster/nodes/heartbeats.js';
import type { Node } from '../../cluster/nodes/node.js';
import { isOwnShortage } from '../../runtime/descriptors.js';
import { bareValue, SERVICE, serviceOnWire, STATE } from '../wire.js';
import type { Channels } from './client/channels.js';
import { grpc } from './peer.js';
import { textIn, withOwnFields } from './metadata.js';
import { HEALTH, HEALTH_CHECK, HEALTH_SERVICE, healthAnswer, pulseOfHealth } from './wire.js';

const { SERVING, NOT_SERVING, SERVICE_UNKNOWN } = HEALTH;
/** Field 1, as text. */
const NAME_TAG = 0x0a;
const WATCH_POLL_MS = 100;

/** Not a bare name: grpc-js takes an empty string for a request that never came. */
interface Question {
  readonly name: string;
}

function readName(bytes: Buffer): Question {
  if (bytes[0] !== NAME_TAG) return { name: '' };
  // The length is a varint. No service has a name that needs more than two bytes of it.
  const [start, length] = bytes[1]! < 0x80 ? [2, bytes[1]!] : [3, (bytes[1]! & 0x7f) + (bytes[2]! << 7)];
  return { name: bytes.toString('utf8', start, start + length) };
}

export interface Healthy {
  readonly name: string;
  state(): 'ready' | 'starting' | 'draining';
  hasService(name: string): boolean;
}

/** Returns the function that ends every watch, which would otherwise hold up the drain. */
export function serveHealth(server: Server, subject: Healthy): () => void {
  const watches = new Map<ServerWritableStream<Question, number>, number>();
  let poller: NodeJS.Timeout | undefined;
  let isOver = false;
  const statusOf = (name: string): number => {
    if (name !== '' && name !== subject.name && !subject.hasService(name)) return SERVICE_UNKNOWN;
    return subject.state() === 'ready' ? SERVING : NOT_SERVING;
  };
  const tellWatches = (): void => {
    for (const [watch, told] of watches) {
      const status = statusOf(watch.request.name);
      if (status !== told) watch.write(status);
      watches.set(watch, status);
    }
    clearTimeout(poller);
    if (watches.size > 0) poller = setTimeout(tellWatches, WATCH_POLL_MS).unref();
  };

  function check(call: ServerUnaryCall<Question, number>, answer: sendUnaryData<number>): void {
    const status = statusOf(call.request.name);
    const fields = {
      [SERVICE]: serviceOnWire(subject.name),
      ...(subject.state() === 'draining' && { [STATE]: 'draining' }),
    };
    if (status === SERVICE_UNKNOWN) answer({ code: grpc.status.NOT_FOUND, details: 'There is no such service' });
    else answer(null, status, withOwnFields(undefined, fields));
  }

  function watch(call: ServerWritableStream<Question, number>): void {
    watches.set(
      call.on('cancelled', () => watches.delete(call)),
      0,
    );
    // Its head may have come before the GOAWAY, and its request after.
    if (isOver) endWatches();
    else tellWatches();
  }

  function endWatches(): void {
    isOver = true;
    tellWatches();
    for (const each of watches.keys()) each.end();
    watches.clear();
  }

  server.register(HEALTH_CHECK, check, healthAnswer, readName, 'unary');
  server.register(`${HEALTH_SERVICE}Watch`, watch, healthAnswer, readName, 'serverStream');
  return endWatches;
}

/** A heartbeat. `service` is the name that the node's guard must give. */
export function askHealth(channels: Channels, node: Node, service: string | undefined, done: OnPulse): () => void {
  const link = channels.take(node, false);
  const call = link.channel.createCall(HEALTH_CHECK, Infinity, null, null, null);
  let isServing = false;
  let isGivenUp = false;
  call.start(new grpc.Metadata(), {
    onReceiveMetadata: () => {},
    onReceiveMessage: (message: Buffer) => {
      isServing = message.subarray(0, 2).equals(healthAnswer(SERVING));
      call.startRead();
    },
    onReceiveStatus: (status) => {
      const unsent = (): Pulse => (isOwnShortage(link.faultOf(status.details)) ? 'unasked' : 'unreachable');
      const field = (name: string): string | undefined => textIn(status.metadata, name);
      const pulse = link.wasUnsent(call, status) ? unsent() : pulseOfHealth(status.code, isServing, field, service);
      link.release();
      // A connection that was never made, or leads to a process that is leaving, is of no use to the next.
      if (isGivenUp || (pulse !== 'ready' && pulse !== 'unguarded')) link.retire();
      const isAnswer = pulse !== 'lost' && pulse !== 'unreachable' && pulse !== 'unasked';
      if (!isGivenUp) done(pulse, isAnswer ? (nameIn(status.metadata) ?? null) : undefined);
    },
  });
  call.startRead();
  link.whenDialed(() => {
    if (isGivenUp) return;
    call.sendMessageWithContext({}, Buffer.alloc(0));
    call.halfClose();
  });
  return () => {
    isGivenUp = true;
    call.cancelWithStatus(grpc.status.CANCELLED, 'The heartbeat was given up');
  };
}

function nameIn(metadata: Metadata): string | undefined {
  const name = textIn(metadata, SERVICE);
  return name && bareValue(name);
}
