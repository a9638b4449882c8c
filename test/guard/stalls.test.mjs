import { setTimeout as sleep } from 'node:timers/promises';
import { describe, it } from 'vitest';
import { answersIn, connect, head, REFUSAL, send } from './support/clients.mjs';
import { addressOf, runScript } from './support/processes.mjs';
import { READY } from './support/servers.mjs';

/** `GET /stall/N` blocks the event loop for N ms, at a point from which Node goes on to timers before it reads again. */
const stalling = (options) => `
  const { server, guard } = serve(${JSON.stringify(options)}, (request, response) => {
    const [, word, ms] = request.url.split('/');
    if (word !== 'stall') return response.end('ok');
    setImmediate(() => {
      if (request.headers['x-drain']) guard.drain();
      console.log('stalling');
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, Number(ms));
      response.end('ok');
    });
  });`;

const STARTS_DRAIN = { headers: { 'x-drain': 'yes' } };

describe.concurrent('one stall of the event loop', () => {
  it('costs no request and no heartbeat', async (t) => {
    const at = await addressOf(runScript(t, stalling({})));
    const answers = [];
    for (let i = 0; i < 50; i++) {
      answers.push(send(at, i === 10 ? '/stall/800' : i % 5 === 4 ? READY : '/'));
      await sleep(50);
    }
    t.expect((await Promise.all(answers)).map(({ status }) => status)).toEqual(Array(50).fill(200));
  });

  it('does not end the notice as if callers had gone quiet', async (t) => {
    const node = runScript(t, stalling({}));
    const at = await addressOf(node);
    const stalled = send(at, '/stall/2500', STARTS_DRAIN);
    await node.said('stalling');
    t.expect(await send(at)).toMatchObject({ status: 200, body: 'ok' });
    await stalled;
    t.expect(await node.exited).toBe(0);
  });

  it('does not make a connection with an unread request look silent', async (t) => {
    const node = runScript(t, stalling({ drain: { maxNoticeMs: 0 } }));
    const at = await addressOf(node);
    const client = await connect(at);
    const stalled = send(at, '/stall/2000', STARTS_DRAIN);
    await node.said('stalling');
    client.write(head('POST /'));
    t.expect(await client.closed).toBeUndefined();
    t.expect(answersIn(client.received)).toMatchObject([REFUSAL]);
    await stalled;
  });
});
