/** What a generated client is given in place of its own channel. */
import type { Channel, ChannelInterface, connectivityState } from '@grpc/grpc-js';
import { type CallLabels, labelsIn } from '../../../cluster/labels.js';
import type { ChannelCall } from './channels.js';
import { type GrpcClient, GrpcTransport, type Method } from './transport.js';
import { grpc } from '../peer.js';

const POLL_MS = 50;

export class ClusterChannel implements ChannelInterface {
  readonly #client: GrpcClient;
  readonly #methods: ReadonlyMap<string, Method>;
  readonly #labels: CallLabels | undefined;

  constructor(client: GrpcClient, methods: ReadonlyMap<string, Method>, labels?: CallLabels) {
    this.#client = client;
    this.#methods = methods;
    this.#labels = labels;
  }

  /** grpc-js shows a channel only the options that it knows, so a call with some of ours gets a channel that holds them. */
  forCall(callOptions: object): ClusterChannel {
    const labels = labelsIn(callOptions);
    return labels === undefined ? this : new ClusterChannel(this.#client, this.#methods, labels);
  }

  createCall(...asked: Parameters<Channel['createCall']>): ChannelCall {
    // A method that the client's service does not list may be a stream, and treating it as one is safe for any.
    return new GrpcTransport(
      this.#client,
      this.#methods.get(asked[0]) ?? { isStream: true, isIdempotent: false },
      asked,
      this.#labels,
    );
  }

  getTarget(): string {
    return this.#client.name ?? 'cluster';
  }

  getConnectivityState(): connectivityState {
    const { READY, TRANSIENT_FAILURE } = grpc.connectivityState;
    return this.#client.control.nodeSet.usable > 0 ? READY : TRANSIENT_FAILURE;
  }

  watchConnectivityState(state: connectivityState, deadline: Date | number, done: (error?: Error) => void): void {
    setTimeout(() => {
      if (this.getConnectivityState() !== state) done();
      else if (Date.now() >= Number(deadline)) done(new Error('Deadline passed without connectivity state change'));
      else this.watchConnectivityState(state, deadline, done);
    }, POLL_MS);
  }

  getChannelzRef(): ReturnType<Channel['getChannelzRef']> {
    return { kind: 'channel' as never, id: -1, name: this.getTarget() };
  }

  /** Other clients may share the connections, so only the cluster closes them. */
  close(): void {}
}
