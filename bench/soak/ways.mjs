// Each way to make a call. It resolves with the answer's head, and rejects as its client does.
import { Agent, request } from 'node:http';
import { connect } from 'node:http2';
import { PassThrough, Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';

/** It closes an idle connection before any server would, so that no request meets a closing one. */
const plainAgent = new Agent({ keepAlive: true, timeout: 3000 });

function throughAgent(agent, origin, { method, path, headers, upload, signal }) {
  return new Promise((resolve, reject) => {
    const outgoing = request(origin + path, { agent, method, headers, signal }, (response) =>
      resolve({ status: response.statusCode, refusal: response.headers['weirgate-refused'], body: response }),
    ).on('error', reject);
    const body = upload();
    if (body instanceof Readable) body.pipe(outgoing);
    else outgoing.end(body);
  });
}

/** With a bare handler, since a promise would hide a second ending. */
function throughDispatcher(dispatcher, { method, path, upload, signal, onSecondEnding }) {
  return new Promise((resolve, reject) => {
    const body = new PassThrough().on('error', reject);
    let hasEnded = false;
    const end = (finish) => {
      if (hasEnded) onSecondEnding();
      else finish();
      hasEnded = true;
    };
    dispatcher.dispatch(
      { origin: 'http://fleet', method, path, body: upload() },
      {
        onConnect: (abort) => signal?.addEventListener('abort', () => abort(signal.reason)),
        onHeaders(status, _, resume) {
          resolve({ status, body: body.on('drain', resume) });
          return true;
        },
        onData: (piece) => body.write(piece),
        onComplete: () => end(() => body.end()),
        onError: (error) => end(() => body.destroy(error)),
      },
    );
  });
}

/** One for each proxy, made anew when it has been sent away. */
const sessions = new Map();

function throughStream(address, { method, path, headers, upload, signal }) {
  const known = sessions.get(address);
  if (known === undefined || known.closed || known.destroyed)
    sessions.set(
      address,
      connect(`http://${address}`).on('error', () => {}),
    );
  return new Promise((resolve, reject) => {
    const stream = sessions
      .get(address)
      .request({ ':method': method, ':path': path, ...headers }, { signal })
      .on('error', reject);
    async function* whole() {
      yield* stream.iterator({ destroyOnReturn: false });
      if (stream.rstCode) throw new Error('The stream was reset');
    }
    stream.on('response', (head) =>
      resolve({ status: head[':status'], refusal: head['weirgate-refused'], body: whole() }),
    );
    stream.on('close', () => reject(new Error('The stream was reset')));
    const body = upload();
    if (body instanceof Readable) body.pipe(stream);
    else stream.end(body);
  });
}

/** A name that begins with a proxy's goes through that. */
export const waysOf = (cluster, overHttp2, { outbound, inbound }) => ({
  'dispatcher over HTTP/2': (call) => throughDispatcher(overHttp2.dispatcher, call),
  'outbound over HTTP/2': (call) => throughStream(outbound, call),
  'inbound over HTTP/2': (call) => throughStream(inbound, call),
  fetch: ({ method, path, upload, signal }) => cluster.fetch(path, { method, body: upload(), duplex: 'half', signal }),
  dispatcher: (call) => throughDispatcher(cluster.dispatcher, call),
  agent: (call) => throughAgent(cluster.agent, 'http://fleet', call),
  run: (call) =>
    cluster.run(
      async ({ node, signal }) => {
        const { status, body } = await throughAgent(plainAgent, node, { ...call, signal });
        const whole = await buffer(body);
        if (status !== 200) throw new Error(`The node answered ${status}`);
        return { status, body: [whole] };
      },
      { idempotent: call.method === 'GET', signal: call.signal },
    ),
  outbound: (call) => throughAgent(plainAgent, `http://${outbound}`, call),
  inbound: (call) => throughAgent(plainAgent, `http://${inbound}`, call),
});
