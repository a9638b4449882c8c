import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'vitest';
import { createCluster } from '../../src/index.js';
import { addressOf, ranOn, run, runScript } from '../guard/support/processes.mjs';
import { sparePort } from '../support/ports.mjs';
import { hasProgram } from '../support/programs.mjs';
import { sleep, together, until } from '../support/wait.mjs';
import { folderWith } from './support/process.mjs';
import { call, HAS_PYTHON, untilReady, wrap } from './support/wrapping.mjs';

const HAS_HAPROXY = hasProgram('haproxy', '`apt-get install haproxy`', '-v');

/** Callers that each send one numbered POST after another. `answers` grows until `stop` has resolved. */
function startLoad({ onTestFinished }, callers, post) {
  const answers = [];
  let sent = 0;
  let isOn = true;
  const ended = together(callers, async () => {
    for (; isOn; await sleep(25)) {
      const id = String(sent++);
      answers.push({ id, ...(await post(id).catch((error) => ({ status: String(error) }))) });
    }
  });
  const stop = () => ((isOn = false), ended);
  onTestFinished(stop);
  return { answers, stop, servedBy: (pid) => until(() => answers.some(({ body }) => body === String(pid))) };
}

function expectEachRanOnce({ expect }, answers, ran) {
  const inOrder = (ids) => ids.map(Number).sort((a, b) => a - b);
  expect(answers.filter(({ status }) => status !== 200)).toEqual([]);
  expect(inOrder(ran)).toEqual(inOrder(answers.map(({ id }) => id)));
}

describe.concurrent('a rolling deploy', () => {
  test.skipIf(!HAS_PYTHON)(
    "of Python's http.server behind a cluster loses no call, and runs none twice",
    async (context) => {
      const ports = await together(3, sparePort);
      const start = (listen) => wrap(context, { listen, drain: { minNoticeMs: 300, maxNoticeMs: 300 } });
      const all = await Promise.all(ports.map(start));
      const cluster = createCluster({
        nodes: all.map(({ url }) => url),
        timeoutMs: 30_000,
        heartbeat: { intervalMs: 100 },
      });
      context.onTestFinished(() => cluster.close());
      await Promise.all(all.map(({ url }) => untilReady(url)));
      const load = startLoad(context, 5, async (body) => {
        const response = await cluster.fetch('/', { method: 'POST', body });
        return { status: response.status, body: await response.text() };
      });

      for (const [i, port] of ports.entries()) {
        await load.servedBy(all[i].pid);
        // So that the signal meets a call that has just begun to run.
        await once(all[i].child.stdout, 'data');
        all[i].child.kill('SIGTERM');
        context.expect(await all[i].exited).toBe(0);
        all.push(await start(port));
        await load.servedBy(all.at(-1).pid);
      }
      await load.stop();
      const ran = () => ranOn(all.map(({ stdout }) => ({ lines: stdout })));
      await until(() => ran().length >= load.answers.filter(({ status }) => status === 200).length);
      expectEachRanOnce(context, load.answers, ran());
    },
  );

  test.skipIf(!HAS_HAPROXY)(
    'of guarded nodes behind HAProxy fails no request, with its retries off',
    async (context) => {
      const [front, ...ports] = await together(3, sparePort);
      const start = async (port) => {
        const node = runScript(
          context,
          `const server = http.createServer(async (request, response) => {
           console.log('ran', await require('node:stream/consumers').text(request));
           setTimeout(() => response.end(String(process.pid)), 20);
         });
         createGuard(server, { drainOn: 'SIGTERM' });
         server.listen(${port}, '127.0.0.1', () => console.log('port', ${port}));`,
        );
        await addressOf(node);
        return node;
      };
      const all = await Promise.all(ports.map(start));

      const docs = readFileSync(new URL('../../docs/guide/deploy.md', import.meta.url), 'utf8');
      const backend = /```haproxy\n(.*?)```/s
        .exec(docs)[1]
        .replace(/10\.0\.0\.(\d):8080/g, (_, n) => `127.0.0.1:${ports[n - 1]}`);
      const config = [
        'global\n  nbthread 1\n  maxconn 100',
        'defaults\n  mode http\n  retries 0\n  retry-on none\n  timeout connect 20s\n  timeout client 20s\n  timeout server 20s',
        `frontend front\n  bind 127.0.0.1:${front}\n  default_backend orders`,
        backend,
      ].join('\n');
      run(context, 'haproxy', ['-db', '-f', join(folderWith(context, { 'haproxy.cfg': config }), 'haproxy.cfg')]);
      const url = `http://127.0.0.1:${front}`;
      await untilReady(url);
      const load = startLoad(context, 4, (id) => call(url, id));

      for (const [i, port] of ports.entries()) {
        await load.servedBy(all[i].child.pid);
        all[i].child.kill('SIGTERM');
        context.expect(await all[i].exited).toBe(0);
        all.push(await start(port));
        await load.servedBy(all.at(-1).child.pid);
      }
      await load.stop();
      await until(() => ranOn(all).length >= load.answers.filter(({ status }) => status === 200).length);
      expectEachRanOnce(context, load.answers, ranOn(all));
    },
  );
});
