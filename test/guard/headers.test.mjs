import http from 'node:http';
import { describe, it } from 'vitest';
import { NOTICE, send } from './support/clients.mjs';
import { guarded, listen } from './support/servers.mjs';

const withToken = (token) => ({ headers: { 'Weirgate-Attempt': token } });

describe.concurrent('the token of an attempt', () => {
  it.for([['secret'], [['secret', 'secret-too']], ['secret with spaces']])(
    'is hidden from the handler in every view: %j',
    async ([token], t) => {
      const handler = ({ headers, headersDistinct, rawHeaders }, response) =>
        response.end(JSON.stringify({ headers, headersDistinct, rawHeaders }));
      const { at } = await guarded(t, { handler });
      const { body } = await send(at, '/', { headers: { Before: '1', 'Weirgate-Attempt': token, After: '2' } });
      t.expect(body).not.toMatch(/secret|attempt/i);
      const views = JSON.parse(body);
      t.expect(views.headers).toMatchObject({ before: '1', after: '2' });
      t.expect(views.headersDistinct).toMatchObject({ before: ['1'], after: ['2'] });
      t.expect(views.rawHeaders.slice(0, 4)).toEqual(['Before', '1', 'After', '2']);
    },
  );

  it('is echoed beside a notice only, and only if it is well formed', async (t) => {
    const { at, guard } = await guarded(t);
    t.expect((await send(at, '/', withToken('a1'))).headers).not.toHaveProperty('weirgate-attempt');
    void guard.drain();
    const answers = await Promise.all(['a2', 'x'.repeat(129), 'a b'].map((token) => send(at, '/', withToken(token))));
    t.expect(answers.map(({ headers }) => headers['weirgate-attempt'])).toEqual(['a2', undefined, undefined]);
    for (const { headers } of answers) t.expect(headers).toMatchObject(NOTICE);
  });
});

const RELAYED = {
  'Weirgate-Refused': 'overloaded',
  'weirgate-state': 'tripped',
  'WEIRGATE-ATTEMPT': 'theirs',
};
const OTHERS = { 'Set-Cookie': ['a=1', 'b=2'], 'X-Note': 'weirgate-refused', 'Content-Length': '0' };
const pairsOf = (headers) => Object.entries(headers).flatMap(([name, value]) => [value].flat().map((v) => [name, v]));

const FORMS = {
  setHeader: (response, headers) => Object.entries(headers).forEach((entry) => response.setHeader(...entry)),
  appendHeader: (response, headers) => pairsOf(headers).forEach((pair) => response.appendHeader(...pair)),
  setHeaders: (response, headers) => response.setHeaders(new Map(Object.entries(headers))),
  'setHeader, then flushHeaders': (response, headers) => (FORMS.setHeader(response, headers), response.flushHeaders()),
  'writeHead with an object': (response, headers) => response.writeHead(503, Object.freeze(headers)),
  'writeHead with a message': (response, headers) => response.writeHead(503, 'Not Now', headers),
  'writeHead with no message': (response, headers) => response.writeHead(503, undefined, headers),
  'writeHead with a flat list': (response, headers) => response.writeHead(503, pairsOf(headers).flat()),
  'writeHead with pairs': (response, headers) => response.writeHead(503, pairsOf(headers)),
  'setHeader, then writeHead': (response, headers) => response.setHeader('X-First', '1').writeHead(503, headers),
  'the old writeHeader': (response, headers) =>
    (response.writeHeader ?? response.writeHead).call(response, 503, headers),
};

const handlerFor = (form, headers) => (_, response) => {
  response.statusCode = 503;
  response.sendDate = false;
  FORMS[form](response, { ...headers });
  response.end();
};

/** The raw headers, without those about the connection. */
const endToEnd = ({ rawHeaders }) =>
  rawHeaders.filter((_, i) => !/^(connection|keep-alive)$/i.test(rawHeaders[i & ~1]));

describe.concurrent('headers that a handler sets', () => {
  it.for(Object.keys(FORMS))('loses ours and keeps all others, through %s', async (form, t) => {
    const bare = await send(await listen(t, http.createServer(handlerFor(form, OTHERS))));
    t.expect(bare.headers['set-cookie']).toEqual(['a=1', 'b=2']);
    const { at, guard } = await guarded(t, { handler: handlerFor(form, { ...RELAYED, ...OTHERS }) });

    const served = await send(at, '/', withToken('ours'));
    t.expect([served.status, served.statusMessage, served.rawHeaders]).toEqual([
      503,
      bare.statusMessage,
      bare.rawHeaders,
    ]);

    void guard.drain();
    const noticed = await send(at, '/', withToken('ours'));
    t.expect(noticed).toMatchObject({ status: 503, statusMessage: bare.statusMessage, headers: NOTICE });
    t.expect(endToEnd(noticed)).toEqual([...endToEnd(bare), 'weirgate-state', 'draining', 'weirgate-attempt', 'ours']);
  });

  it.for(['setHeader', 'writeHead with a flat list'])(
    'gives way to "Connection: close", through %s',
    async (form, t) => {
      const { at, guard } = await guarded(t, { handler: handlerFor(form, { Connection: 'keep-alive' }) });
      void guard.drain();
      t.expect((await send(at)).headers.connection).toBe('close');
    },
  );

  it("still meets Node's error when it writes its headers twice", async (t) => {
    let code;
    const handler = (_, response) => {
      try {
        response.writeHead(200).writeHead(500);
      } catch (error) {
        ({ code } = error);
      }
      response.end();
    };
    const { at } = await guarded(t, { handler });
    t.expect((await send(at)).status).toBe(200);
    t.expect(code).toBe('ERR_HTTP_HEADERS_SENT');
  });

  it("drops a real refusal that it relays with all of the request's and the answer's headers", async (t) => {
    const inner = await guarded(t);
    const handler = async (request, response) => {
      const answer = await send(inner.at, '/_weirgate/ready', { headers: request.headers });
      response.writeHead(answer.status, answer.rawHeaders).end(answer.body);
    };
    const outer = await guarded(t, { handler });
    void inner.guard.drain();
    const { status, body, headers } = await send(outer.at, '/', withToken('ours'));
    t.expect([status, body]).toEqual([503, 'draining\n']);
    t.expect(Object.keys(headers).filter((name) => /refused|state|attempt/.test(name))).toEqual([]);
  });
});
