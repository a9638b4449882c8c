import type * as undici from 'undici';
import { currentContext } from '../../../runtime/context.js';
import type { HttpClient } from './client.js';
import { HandlerReceiver } from './receiver.js';
import { Dispatcher, dispatcherMethods, type DispatchOptions } from './undici.js';

/** Node's types describe `fetch` with their own copy of undici's, and TypeScript does not let the two mix. */
type NodesDispatcher = RequestInit extends { dispatcher?: infer Own } ? NonNullable<Own> : unknown;

/** An undici dispatcher. It sends every request to the cluster, whatever origin the request names. */
export type ClusterDispatcher = undici.Dispatcher & NodesDispatcher;

export function createDispatcher(client: HttpClient, closeCluster: () => Promise<void>): ClusterDispatcher {
  const close = (...args: unknown[]): Promise<void> => {
    const done = args.find((each) => typeof each === 'function') as (() => void) | undefined;
    return closeCluster().then(done);
  };
  const dispatch = (options: DispatchOptions, handler: object): boolean => {
    client.dispatch(options, new HandlerReceiver(handler), { serves: currentContext() });
    return true;
  };
  return Object.assign(new Dispatcher(), dispatcherMethods, { dispatch, close, destroy: close }) as ClusterDispatcher;
}
