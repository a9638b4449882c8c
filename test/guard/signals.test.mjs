import { spawnSync } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, it } from 'vitest';
import { until } from '../support/wait.mjs';
import { NOTICE, REFUSAL, send } from './support/clients.mjs';
import { addressOf, run, runScript, withPrelude } from './support/processes.mjs';
import { NOTHING_CUT, READY } from './support/servers.mjs';

const QUICK = `drainOn: 'SIGTERM', drain: { maxNoticeMs: 0 }`;
const REPORTS = `cleanUp: (report) => console.log('report', JSON.stringify(report))`;

async function started(t, source, env) {
  const program = runScript(t, source, env);
  return Object.assign(program, { at: await addressOf(program) });
}

const unready = (at) => until(async () => (await send(at, READY)).status === 503);

describe.concurrent('a signal in drainOn', () => {
  it('gives a longer notice inside Kubernetes', async (t) => {
    // Elsewhere, this idle server would give 2 s.
    const source = `serve({ drainOn: 'SIGTERM', drain: { maxNoticeMs: 4000 }, ${REPORTS} })`;
    const node = await started(t, source, { KUBERNETES_SERVICE_HOST: '127.0.0.1' });
    node.child.kill('SIGTERM');
    t.expect(JSON.parse(await node.said('report')).noticeMs).toBeGreaterThanOrEqual(4000);
  });

  // In a process of its own, since Node never frees such a socket.
  it('does not wait for a connection that its handler reset while it was closing', async (t) => {
    const node = await started(
      t,
      `serve({ ${QUICK}, ${REPORTS} }, ({ socket }, response) =>
        response.write('half', () => {
          socket.end();
          process.nextTick(() => console.log('reset', socket.resetAndDestroy().destroyed));
        }))`,
    );
    await t.expect(send(node.at)).rejects.toThrow();
    await node.said('reset');
    node.child.kill('SIGTERM');
    t.expect(JSON.parse(await node.said('report')).cut).toEqual(NOTHING_CUT);
  });

  it('exits 1 with a warning when cleanUp hangs', async (t) => {
    const node = await started(t, `serve({ ${QUICK}, cleanUp: () => new Promise(() => {}) })`);
    node.child.kill('SIGTERM');
    t.expect(await node.exited).toBe(1);
    t.expect(node.stderr).toMatch(/cleanUp failed.*more than 4000 ms/s);
  });

  it('fails readiness at once, and serves new connections while a balancer has not heard', async (t) => {
    const node = await started(t, `serve({ drainOn: ['SIGTERM'] }).guard.on('phase', (e) => console.log(e.phase))`);
    node.child.kill('SIGTERM');
    await node.said('notice');
    t.expect(await send(node.at, READY)).toMatchObject(REFUSAL);
    for (const endAt = performance.now() + 1000; performance.now() < endAt; await sleep(50)) {
      t.expect(await send(node.at)).toMatchObject({ status: 200, body: 'ok', headers: NOTICE });
    }
    t.expect(await node.exited).toBe(0);
  });

  it('drains every guard, then cleans up, then exits 0 whatever else is running', async (t) => {
    const node = await started(
      t,
      `setInterval(() => {}, 1000);
      const cleanUp = (name) => () => new Promise((done) => setTimeout(done, 50)).then(() => console.log('clean', name));
      serve({ ${QUICK}, cleanUp: cleanUp('first') }).guard.on('phase', (e) => console.log('first', e.phase));
      serve({ drain: { maxNoticeMs: 300 }, cleanUp: cleanUp('second') }).guard.on('phase', (e) => console.log('second', e.phase));`,
    );
    await until(() => node.lines.length === 2);
    node.child.kill('SIGTERM');
    t.expect(await node.exited).toBe(0);
    t.expect(node.lines).toContain('first stopped');
    t.expect(node.lines.slice(-3)).toEqual(['second stopped', 'clean first', 'clean second']);
    t.expect(node.stderr).toBe('');
  });

  it('also drains a guard that is made after the signal', async (t) => {
    const node = await started(
      t,
      `serve({ drainOn: 'SIGTERM', drain: { maxNoticeMs: 100 } });
      const late = http.createServer().listen(0, '127.0.0.1');
      process.on('SIGTERM', () => createGuard(late, { drain: { maxNoticeMs: 600 }, ${REPORTS} }));`,
    );
    node.child.kill('SIGTERM');
    t.expect(JSON.parse(await node.said('report')).noticeMs).toBeGreaterThanOrEqual(600);
    t.expect(await node.exited).toBe(0);
  });

  it.for(['() => { throw new Error("no database") }', '() => Promise.reject(new Error("no database"))'])(
    'exits 1 with a warning, after the other hooks, when cleanUp is %s',
    async (failing, t) => {
      const node = await started(t, `serve({ ${QUICK}, cleanUp: ${failing} }); serve({ ${QUICK}, ${REPORTS} })`);
      node.child.kill('SIGTERM');
      t.expect(await node.exited).toBe(1);
      t.expect(node.stderr).toMatch(/cleanUp failed.*no database/s);
      t.expect(JSON.parse(await node.said('report')).refused).toBe(0);
    },
  );

  it.for(['SIGTERM', 'SIGINT'])('keeps the whole notice when %s comes twice with no terminal', async (signal, t) => {
    const node = await started(t, `serve({ drainOn: '${signal}', ${REPORTS} })`);
    node.child.kill(signal);
    await unready(node.at);
    // Past the time in which a second signal is taken for an echo of the first.
    await sleep(600);
    node.child.kill(signal);
    t.expect(await node.exited).toBe(0);
    t.expect(JSON.parse(await node.said('report')).noticeMs).toBeGreaterThanOrEqual(2000);
  });

  it('needs no notice from a server that is not listening yet', async (t) => {
    const node = runScript(
      t,
      `setInterval(() => {}, 1000); createGuard(http.createServer(), { drainOn: 'SIGTERM', ${REPORTS} }); console.log('up')`,
    );
    await node.said('up');
    node.child.kill('SIGTERM');
    t.expect(JSON.parse(await node.said('report')).noticeMs).toBeLessThan(2000);
    t.expect(await node.exited).toBe(0);
  });
});

describe.concurrent('Ctrl-C at a terminal', () => {
  const hasScript = spawnSync('script', ['--version'], { encoding: 'utf8' }).stdout?.includes('util-linux');

  async function atTerminal(t, source) {
    if (!hasScript) t.skip("This needs util-linux's script, to give the process a terminal");
    const env = { SHELL: '/bin/sh', TEST_NODE: process.execPath, TEST_SOURCE: withPrelude(source) };
    const program = run(t, 'script', ['-qefc', 'exec "$TEST_NODE" -e "$TEST_SOURCE"', '/dev/null'], {
      ...env,
      NO_COLOR: '1',
    });
    return Object.assign(program, {
      at: await addressOf(program),
      pressCtrlC: () => program.child.stdin.write('\x03'),
    });
  }

  it('skips the notice', async (t) => {
    const node = await atTerminal(t, `serve({ drainOn: 'SIGINT', ${REPORTS} })`);
    node.pressCtrlC();
    t.expect(await node.exited).toBe(0);
    t.expect(JSON.parse(await node.said('report')).noticeMs).toBeLessThan(2000);
  });

  it('ignores the echo that npm sends, and exits 130 when pressed again', async (t) => {
    const node = await atTerminal(
      t,
      `serve({ drainOn: 'SIGINT' }, () => console.log('running'));
      process.once('SIGINT', () => {
        process.emit('SIGINT', 'SIGINT');
        setTimeout(() => console.log('survived'), 600);
      });`,
    );
    const answer = send(node.at).catch((error) => error);
    await node.said('running');
    node.pressCtrlC();
    await node.said('survived');
    node.pressCtrlC();
    t.expect(await node.exited).toBe(130);
    t.expect(await answer).toMatchObject({ code: 'ECONNRESET' });
  });
});

describe.concurrent('a process with a guard', () => {
  it('lives on after drain(), with no clean-up and with its signals given back', async (t) => {
    const node = await started(
      t,
      `setInterval(() => {}, 1000);
      const { server, guard } = serve({ ${QUICK}, ${REPORTS} });
      server.on('listening', () => guard.drain().then(() => setTimeout(() => console.log('alive'), 200)));`,
    );
    await node.said('alive');
    node.child.kill('SIGTERM');
    t.expect(await node.exited).toBe('SIGTERM');
    t.expect(node.lines.join()).not.toContain('report');
  });

  it('keeps the default for signals that drainOn does not name', async (t) => {
    const node = await started(t, 'serve({})');
    node.child.kill('SIGTERM');
    t.expect(await node.exited).toBe('SIGTERM');
  });

  it.for([
    ['never listens', `createGuard(http.createServer(), { drainOn: 'SIGTERM', ready: new Promise(() => {}) })`],
    [
      'closes its server',
      `const { server } = serve({ drainOn: 'SIGTERM' }); server.on('listening', () => server.close())`,
    ],
    ['drains', `const { server, guard } = serve({ ${QUICK} }); server.on('listening', () => guard.drain())`],
  ])('ends by itself when it %s', async ([, source], t) => {
    const node = runScript(t, source);
    t.expect([await node.exited, node.stderr]).toEqual([0, '']);
  });

  it('warns and stays unready when the ready promise is rejected', async (t) => {
    const node = await started(t, `serve({ ready: Promise.reject(new Error('no database')) })`);
    t.expect(await send(node.at, READY)).toMatchObject({ status: 503, body: 'starting\n' });
    await until(() => /stays unready.*no database/s.test(node.stderr));
  });
});
