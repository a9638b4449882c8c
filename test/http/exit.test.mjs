import { describe, expect } from 'vitest';
import { after, answer, hang, ok } from '../support/nodes.mjs';
import { it } from '../support/rig.mjs';

const ROUTES = { '/': ok, '/slow': after(300, ok), '/fail': answer(500), '/large': answer(200, {}, Buffer.alloc(8e6)) };
const route = (request, response) => (ROUTES[request.url] ?? hang)(request, response);

/** Every timer and idle connection that could hold the process lasts longer than this. */
const PROMPT_MS = 3000;

/** Node does not exit until V8 has optimised undici's parser in the background, which on a busy machine takes seconds. */
const NO_LATE_COMPILING = "require('node:v8').setFlagsFromString('--liftoff-only');";

async function expectPromptExit(rig, source, output) {
  const script = rig.script(`${NO_LATE_COMPILING} ${source}
    const endedAt = performance.now();
    process.on('exit', () => console.log(performance.now() - endedAt < ${PROMPT_MS} ? 'prompt' : 'late'));`);
  const code = await script.exited;
  expect([code, script.stderr, script.stdout]).toEqual([0, '', `${output}\nprompt\n`]);
}

describe.concurrent('a script ends by itself, and not before its calls have', () => {
  it.for(['with', 'without'])('%s close', async (close, { rig }) => {
    const nodes = [await rig.node(route, { guard: {} }), await rig.stoppedNode()].map((node) => node.url);
    const source = `
      const cluster = weirgate.createCluster({ nodes: ${JSON.stringify(nodes)}, timeoutMs: 60_000 });
      const [breaker, throttle] = [weirgate.createBreaker({ timeoutMs: 60_000 }), weirgate.createThrottle()];
      const fail = () => Promise.reject(new Error('down'));
      for (let i = 0; i < 20; i++) await Promise.allSettled([breaker.run(fail), throttle.run(fail)]);
      const results = [
        await (await cluster.fetch('/slow')).text(),
        (await cluster.fetch('/fail')).status,
        await cluster.run(() => new Promise(() => {}), { timeoutMs: 50 }).catch((error) => error.name),
        await new Promise((done) => http.get('http://orders/slow', { agent: cluster.agent }, (got) => done(got.statusCode))),
      ];
      if (${close === 'with'}) await cluster.close();
      console.log(results.join());`;
    await expectPromptExit(rig, source, 'ok,500,TimeoutError,200');
  });

  it.for(['with', 'without'])('%s close, when bodies are read late or never', async (close, { rig }) => {
    const source = `
      const cluster = weirgate.createCluster({ nodes: '${(await rig.node(route)).url}' });
      const [late, never] = [await cluster.fetch('/large'), await cluster.fetch('/large')];
      await new Promise((done) => http.get('http://orders/large', { agent: cluster.agent }, done));
      await cluster.dispatcher.request({ path: '/large', method: 'GET' });
      await new Promise((done) => setTimeout(done, 100));
      const { byteLength } = await late.arrayBuffer();
      if (${close === 'with'}) await cluster.close();
      console.log(byteLength, never.status);`;
    await expectPromptExit(rig, source, '8000000 200');
  });

  it('while a heartbeat goes unanswered', async ({ rig }) => {
    const source = `
      const heartbeat = { path: '/never', intervalMs: 50 };
      const cluster = weirgate.createCluster({ nodes: '${(await rig.node(route)).url}', timeoutMs: 60_000, heartbeat });
      console.log(await (await cluster.fetch('/slow')).text());`;
    await expectPromptExit(rig, source, 'ok');
  });
});
