/** What RFC 9110 and 9112 ask of a gateway. */
import { text } from 'node:stream/consumers';
import { describe, expect, it } from 'vitest';
import { answer, ok } from '../support/nodes.mjs';
import { sleep } from '../support/wait.mjs';
import { dial, head, proxied, saying, send, statusesIn } from './support/traffic.mjs';

const CLOSE = 'Connection: close';

describe.concurrent('a request', () => {
  it('names the proxy in Via, after those before it', async (t) => {
    const { url, seen } = await proxied(t, answer(200, { via: '1.1 cache' }));
    expect((await send(url, '/', { headers: { via: '1.1 edge' } })).headers.via).toBe('1.1 cache, 1.1 weirgate');
    await dial(t, url, 'GET / HTTP/1.0\r\n\r\n').closed;
    expect(seen().map(({ headers }) => headers.via)).toEqual(['1.1 edge, 1.1 weirgate', '1.0 weirgate']);
  });

  it.for([
    ['OPTIONS', '0', 200, []],
    ['TRACE', '0', 501, []],
    ['OPTIONS', '10', 299, ['9']],
    ['TRACE', '1', 299, ['0']],
    ['GET', '0', 299, ['0']],
    ['OPTIONS', 'many', 299, ['many']],
  ])('%s with Max-Forwards %s gets a %i', async ([method, value, status, passedOn], t) => {
    const { url, seen } = await proxied(t, answer(299));
    expect((await send(url, '/', { method, headers: { 'Max-Forwards': value } })).status).toBe(status);
    expect(seen().map(({ headers }) => headers['max-forwards'])).toEqual(passedOn);
  });

  it.for([
    ...['a b', 'a/b', 'user@a', 'a:b', 'a:80:80', '[::1', 'a?b', 'a\\b', '\xe9', 'a%'].map((host) => [host, 400]),
    ...['a.test', 'A_b.test.:8080', '[::1]:80', '10.0.0.1', 'xn--caf-dma.test'].map((host) => [host, 200]),
  ])('with the Host "%s" gets a %i', async ([host, status], t) => {
    const { url } = await proxied(t, ok);
    expect(statusesIn(await dial(t, url, `GET / HTTP/1.1\r\nHost: ${host}\r\n${CLOSE}\r\n\r\n`).closed)).toEqual([
      status,
    ]);
  });

  it('of HTTP/1.0 in chunks is refused, and its connection closed', async (t) => {
    const { url, seen } = await proxied(t, ok);
    const bytes = 'POST / HTTP/1.0\r\nConnection: keep-alive\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n';
    expect([statusesIn(await dial(t, url, bytes).closed), seen()]).toEqual([[400], []]);
  });

  it.for([
    ['at once', '2\r\nab\r\n', 0, 'ab'],
    ['late', '2\r\nab\r\n', 100, 'ab'],
    ['after no body', '', 0, ''],
  ])('keeps trailers that come %s, but for those that belong in the head', async ([, chunks, delayMs, body], t) => {
    const { url } = await proxied(t, async (request, response) =>
      response.end(JSON.stringify([await text(request), request.headers.trailer, request.trailers])),
    );
    const line = dial(t, url, head('POST /', 'Transfer-Encoding: chunked', 'Trailer: Digest', CLOSE) + chunks);
    if (delayMs > 0) await sleep(delayMs);
    line.write('0\r\nDigest: 7\r\nX-Forwarded-For: 1.2.3.4\r\nWeirgate-Criticality: critical-plus\r\n\r\n');
    expect(await line.closed).toContain(JSON.stringify([body, 'Digest', { digest: '7' }]));
  });
});

describe.concurrent('an answer', () => {
  const through = async (t, bytes, ...headers) =>
    dial(t, (await proxied(t, saying(bytes))).url, head('GET /', CLOSE, ...headers)).closed;
  const EMPTY = 'Content-Length: 0\r\n\r\n';

  it('gets a Date only where it has none', async (t) => {
    expect((await through(t, `HTTP/1.1 200 OK\r\n${EMPTY}`)).match(/^date: .* GMT/gim)).toHaveLength(1);
    expect((await through(t, `HTTP/1.1 200 OK\r\nDate: then\r\n${EMPTY}`)).match(/^date: .*/gim)).toEqual([
      'Date: then',
    ]);
  });

  it('keeps Upgrade on a 426 alone', async (t) => {
    const offer = `Upgrade: websocket\r\nConnection: upgrade\r\n${EMPTY}`;
    expect(await through(t, `HTTP/1.1 426 No\r\n${offer}`)).toMatch(/Upgrade: websocket\r\nconnection: upgrade, close/);
    expect(await through(t, `HTTP/1.1 200 OK\r\n${offer}`)).not.toMatch(/upgrade/i);
  });

  it('keeps each interim answer, but no second 100 for a client that has had ours', async (t) => {
    const bytes = `HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 104 Upload\r\nOffset: 5\r\n\r\nHTTP/1.1 200 OK\r\n${EMPTY}`;
    expect(await through(t, bytes)).toMatch(/^HTTP\/1.1 100 .*HTTP\/1.1 104 \r\nOffset: 5\r\n\r\nHTTP\/1.1 200/s);
    expect(statusesIn(await through(t, bytes, 'Expect: 100-continue'))).toEqual([100, 104, 200]);
  });

  it('has no length on a 204', async (t) => {
    expect(await through(t, 'HTTP/1.1 204 None\r\nContent-Length: 2\r\n\r\nab')).toMatch(
      /^HTTP\/1.1 204 (?!.*length)/is,
    );
  });

  it.for([
    [['chunked', 'chunked'], 200],
    [['identity', 'chunked'], 200],
    [['identity', 'gzip', 'chunked'], 502],
    [['chunked', 'gzip'], 502],
    [['chunked', 'identity'], 502],
  ])('with the Transfer-Encoding lines %j is a %i', async ([codings, status], t) => {
    const lines = codings.map((coding) => `Transfer-Encoding: ${coding}\r\n`).join('');
    const { url } = await proxied(t, saying(`HTTP/1.1 200 OK\r\n${lines}\r\n2\r\nok\r\n0\r\n\r\n`));
    expect(await send(url, '/')).toMatchObject(status === 200 ? { status, body: 'ok' } : { status });
  });

  it.for([
    [(url) => `${url.toUpperCase()}/orders/7#a`, '/orders/7#a'],
    [(url) => `${url.slice('http:'.length)}/orders/7`, '/orders/7'],
    [(url) => `${url.replace('http', 'https')}/orders/7`, '/orders/7'],
    [() => '7', '7'],
    [() => 'http://other.test/7', 'http://other.test/7'],
  ])("hides the node's address in the Location of a 201: %#", async ([locationAt, shown], t) => {
    const { url, node } = await proxied(t, (_, response) =>
      response.writeHead(201, { location: locationAt(node.url) }).end(),
    );
    expect((await send(url, '/orders/')).headers.location).toBe(shown);
  });
});
