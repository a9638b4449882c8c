/** An interceptor cannot keep a cancellation back, and grpc-js starts no handler after one. This can. */
import type { ServerInterceptingCallInterface } from '@grpc/grpc-js';
import { grpc } from '../peer.js';

type CallListener = Parameters<ServerInterceptingCallInterface['start']>[0];

export class CancelHoldingCall extends grpc.ServerInterceptingCall {
  readonly #call: ServerInterceptingCallInterface;
  readonly #onCancel: (passOn: () => void) => void;

  constructor(call: ServerInterceptingCallInterface, onCancel: (passOn: () => void) => void) {
    super(call);
    this.#call = call;
    this.#onCancel = onCancel;
  }

  override start(listener: CallListener): void {
    this.#call.start({
      onReceiveMetadata: (metadata) => listener.onReceiveMetadata(metadata),
      onReceiveMessage: (message) => listener.onReceiveMessage(message),
      onReceiveHalfClose: () => listener.onReceiveHalfClose(),
      onCancel: () => this.#onCancel(() => listener.onCancel()),
    });
  }
}
