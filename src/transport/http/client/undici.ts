/**
 * The parts of undici that we use, loaded from their own files. Its main module installs a global dispatcher when it
 * is imported, which would change what the application's `fetch` does. These files have no types of their own,
 * and may move in any release, so package.json pins the version.
 */
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import type * as undici from 'undici';

/** The handler style that undici 7 uses inside, and that `fetch` passes. Returning `false` pauses the response. */
export interface Handler {
  onConnect(abort: (error?: Error) => void): void;
  onResponseStarted?(): void;
  onHeaders(status: number, headers: Buffer[], resume: () => void, statusText: string): boolean | void;
  onData(chunk: Buffer): boolean | void;
  onComplete(trailers: Buffer[]): void;
  onUpgrade?(status: number, headers: Buffer[], socket: Duplex): void;
  onError(error: Error): void;
}

export interface DispatchOptions extends undici.Dispatcher.DispatchOptions {
  /** Ours: the `Host` to send in place of the node's own. */
  hostHeader?: string | undefined;
  /** Ours: the trailers of a streamed body as names and values in turn, asked for once the body has ended. */
  trailers?: (() => string[]) | undefined;
}

export type Connect = (
  target: { hostname: string; host: string; protocol: string; port: number; httpSocket?: Duplex },
  done: (error: Error | null, socket?: Socket) => void,
) => Socket;

/** Callers know these by their codes. */
export const errors = require('undici/lib/core/errors.js') as Omit<typeof undici.errors, 'HTTPParserError'> & {
  HTTPParserError: new (message: string, code: string) => Error;
};
export const Dispatcher = require('undici/lib/dispatcher/dispatcher.js') as typeof undici.Dispatcher;
export const buildConnector = require('undici/lib/core/connect.js') as (options: object) => Connect;

/** `request`, `stream` and the like, which the main module would have put on every dispatcher. */
export const dispatcherMethods = require('undici/lib/api/index.js') as object;

const unwrapper = require('undici/lib/handler/unwrap-handler.js') as { unwrap(handler: object): Handler };

/** Interceptors pass a newer style of handler. */
export const asHandler = (eitherStyle: object): Handler => unwrapper.unwrap(eitherStyle);

/** undici reads only its own class of form, and the application may have Node's or that of another major version. */
export function asOwnForm(form: Iterable<[string, string | Blob]>): undici.FormData {
  const { FormData } = require('undici/lib/web/fetch/formdata.js') as Pick<typeof undici, 'FormData'>;
  const own = new FormData();
  for (const [name, value] of form) own.append(name, value);
  return own;
}

type Extracted = [{ readonly stream: AsyncIterable<Uint8Array>; readonly length: number | null }, type: string | null];

/** The bytes of a form or a Blob, with their length and their content type. */
export function extractBody(body: object): Extracted {
  return (require('undici/lib/web/fetch/body.js') as { extractBody(body: object): Extracted }).extractBody(body);
}

export const { serializePathWithQuery: withQuery } = require('undici/lib/core/util.js') as {
  serializePathWithQuery: (path: string, query: object) => string;
};
