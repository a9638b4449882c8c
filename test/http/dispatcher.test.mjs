import { randomBytes } from 'node:crypto';
import { PassThrough, Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import * as undici from 'undici';
import { describe, expect } from 'vitest';
import { read, resultOf } from '../support/clients.mjs';
import { after, answer, digest, echoDigest, hang, ok, refuse, sequence } from '../support/nodes.mjs';
import { it, received, tally } from '../support/rig.mjs';
import { rejection, until } from '../support/wait.mjs';

const { interceptors } = undici;

describe.concurrent('the dispatcher', () => {
  const body = 'order';
  const posts = {
    'global fetch': async (dispatcher) => (await fetch('http://orders/', { dispatcher, method: 'POST', body })).text(),
    'undici.fetch': async (dispatcher) =>
      (await undici.fetch('http://orders/', { dispatcher, method: 'POST', body })).text(),
    'undici.request': async (dispatcher) =>
      (await undici.request('http://orders/', { dispatcher, method: 'POST', body })).body.text(),
    'undici.pipeline': (dispatcher) =>
      text(undici.pipeline('http://orders/', { dispatcher, method: 'POST' }, (response) => response.body).end(body)),
    'undici.stream': async (dispatcher) => {
      const sink = new PassThrough();
      const options = { dispatcher, method: 'POST', body: Readable.from([body]) };
      return (await Promise.all([text(sink), undici.stream('http://orders/', options, () => sink)]))[0];
    },
  };
  const ways = Object.keys(posts).flatMap((client) => ['alone', 'composed'].map((how) => [client, how]));
  it.for(ways)('sends a refused POST from %s again, %s', async ([client, how], { rig }) => {
    const { dispatcher } = rig.cluster(await rig.nodes(2, sequence(refuse('overloaded'), echoDigest)));
    const composed = dispatcher.compose(interceptors.responseError());
    expect(await posts[client](how === 'alone' ? dispatcher : composed)).toBe(digest(body));
  });

  it("takes undici's query, forms of headers and idempotent", async ({ rig }) => {
    const node = await rig.node(sequence(answer(500), ok));
    const { dispatcher } = rig.cluster(node);
    for (const headers of [{ 'x-tag': ['a', 'b'] }, ['x-tag', 'a', 'x-tag', 'b'], new Map([['x-tag', 'a, b']])]) {
      const options = { dispatcher, method: 'POST', idempotent: true, query: { id: 7 }, headers };
      expect(await (await undici.request('http://orders/find', options)).body.text()).toBe('ok');
    }
    expect(node.requests.map(({ url, headers }) => `${url} ${headers['x-tag']}`)).toEqual(
      Array(4).fill('/find?id=7 a, b'),
    );
  });

  it('passes early hints on, and judges the final answer', async ({ rig }) => {
    const node = await rig.node((request, response) => {
      response.writeEarlyHints({ link: '</a.css>; rel=preload' }, () => answer(500)(request, response));
    });
    const cluster = rig.cluster(node, { retry: false });
    const hints = [];
    const onInfo = ({ statusCode }) => hints.push(statusCode);
    const response = await undici.request('http://orders/', { dispatcher: cluster.dispatcher, onInfo });
    expect([hints, await response.body.text()]).toEqual([[103], '500']);
    expect(tally(cluster.snapshot())).toEqual({ failure: 1 });
  });

  it('works under the retry and redirect interceptors', async ({ rig }) => {
    const large = randomBytes(500_000).toString('hex');
    const nodes = await rig.nodes(
      2,
      sequence(answer(429), answer(302, { location: '/moved' }), answer(200, {}, large)),
    );
    const dispatcher = rig
      .cluster(nodes)
      .dispatcher.compose(interceptors.retry({ minTimeout: 1 }), interceptors.redirect({ maxRedirections: 2 }));
    expect(digest(await (await undici.request('http://orders/', { dispatcher })).body.text())).toBe(digest(large));
    expect(received(nodes)).toBe(3);
  });

  it('gives a kept answer in order to a handler that resumes at once', async ({ rig }) => {
    const large = randomBytes(1_000_000);
    const cluster = rig.cluster(await rig.nodes(2, sequence(answer(500, {}, large), after(100, refuse('degraded')))));
    const chunks = [];
    await new Promise((onComplete, onError) => {
      const onHeaders = (_status, _headers, resume) => resume();
      const handler = { onConnect() {}, onHeaders, onData: (chunk) => chunks.push(chunk), onComplete, onError };
      cluster.dispatcher.dispatch({ path: '/', method: 'GET' }, handler);
    });
    expect(digest(Buffer.concat(chunks))).toBe(digest(large));
  });

  it('stops a call on the signal of undici.request', async ({ rig }) => {
    const node = await rig.node(hang);
    const controller = new AbortController();
    const { dispatcher } = rig.cluster(node);
    const pending = rejection(undici.request('http://orders/', { dispatcher, signal: controller.signal }));
    await until(() => node.requests.length === 1);
    controller.abort();
    expect(await pending).toBe(controller.signal.reason);
    await until(() => node.requests[0].socket.destroyed);
  });

  it('hands over an upgraded socket', async ({ rig }) => {
    const node = await rig.node();
    node.server.on('upgrade', (_, socket) => {
      socket.write('HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: echo\r\n\r\n');
      socket.pipe(socket);
    });
    const { socket } = await undici.upgrade('http://orders/', {
      dispatcher: rig.cluster(node).dispatcher,
      protocol: 'echo',
    });
    expect(await text(socket.end('hello'))).toBe('hello');
  });

  it('closes the cluster when it is closed', async ({ rig }) => {
    const cluster = rig.cluster(await rig.node());
    await cluster.dispatcher.close();
    expect(await resultOf(cluster)).toBe('closed');
  });
});

describe.concurrent('cluster.fetch', () => {
  it('decompresses as fetch does', async ({ rig }) => {
    const cluster = rig.cluster(await rig.node(answer(200, { 'content-encoding': 'gzip' }, gzipSync('{"id":7}'))));
    expect(await (await cluster.fetch('/')).json()).toEqual({ id: 7 });
  });

  it('takes a Request, in either place, and keeps the length of its body', async ({ rig }) => {
    const node = await rig.node(echoDigest);
    const cluster = rig.cluster(`${node.url}/v1`, { name: 'orders' });
    const post = (url) => new Request(url, { method: 'POST', body: 'order', headers: { 'x-tag': 'a' } });
    const calls = [[post('http://orders/a')], [post(`${node.url}/v1/b`)], ['/c', post('http://incoming/')]];
    for (const call of calls) expect((await read(cluster.fetch(...call))).text).toBe(digest('order'));
    expect(node.requests.map(({ method, url, headers }) => `${method} ${url} ${headers['x-tag']}`)).toEqual(
      ['a', 'b', 'c'].map((path) => `POST /v1/${path} a`),
    );
    expect(node.requests.slice(0, 2).map(({ headers }) => headers['content-length'])).toEqual(['5', '5']);
  });
});
