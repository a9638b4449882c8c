/** What a client that is not ours, and is built on grpc-go, makes of the guard. */
import { dirname } from 'node:path';
import { describe, test } from 'vitest';
import { run } from '../guard/support/processes.mjs';
import { hasProgram } from '../support/programs.mjs';
import { until } from '../support/wait.mjs';
import { PROTO, startNode } from './support/echo.mjs';
import { runGrpcScript } from './support/scripts.mjs';

const HAS_GRPCURL = hasProgram('grpcurl', '`micromamba create -p DIR -c conda-forge grpcurl`, with DIR/bin on PATH');
const SCHEMAS = ['-import-path', dirname(PROTO), '-proto', 'echo.proto', '-proto', 'health.proto'];
const [CHECK, WATCH] = ['grpc.health.v1.Health/Check', 'grpc.health.v1.Health/Watch'];
/** grpcurl adds 64 to the status. */
const EXIT_UNAVAILABLE = 64 + 14;

const grpcurl = (t, address, method, request = {}, flags = []) =>
  run(t, 'grpcurl', ['-plaintext', ...SCHEMAS, ...flags, '-d', JSON.stringify(request), address, method]);

const statusesIn = ({ lines }) => lines.flatMap((line) => /"status": "(\w+)"/.exec(line)?.[1] ?? []);

async function healthOf(t, address, service = '') {
  const check = grpcurl(t, address, CHECK, { service });
  t.expect(await check.exited, check.stderr).toBe(0);
  return statusesIn(check)[0];
}

describe.skipIf(!HAS_GRPCURL).concurrent('grpcurl', () => {
  test('sees health change as a drain begins, while calls are still served', async (t) => {
    const program = runGrpcScript(
      t,
      `serveGrpc(
        { drainOn: ['SIGTERM'], drain: { minNoticeMs: 600_000 } },
        { unary: ({ request }, answer) => answer(null, request) },
      );`,
    );
    const address = await program.said('grpc at');
    const healths = () => Promise.all(['', 'test.Echo'].map((service) => healthOf(t, address, service)));
    const watch = grpcurl(t, address, WATCH);
    await watch.said('SERVING');
    t.expect(await healths()).toEqual(['SERVING', 'SERVING']);

    program.child.kill('SIGTERM');
    await watch.said('NOT_SERVING');
    t.expect(statusesIn(watch)).toEqual(['SERVING', 'NOT_SERVING']);
    t.expect(await healths()).toEqual(['NOT_SERVING', 'NOT_SERVING']);
    const call = grpcurl(t, address, 'test.Echo/Unary', { text: 'late' });
    t.expect(await call.exited).toBe(0);
    t.expect(JSON.parse(call.lines.join(''))).toEqual({ text: 'late' });
  });

  test('has its watch ended cleanly, so that it does not hold up the drain', async (t) => {
    const { guard, address } = await startNode(t, {}, { guard: { drain: { maxNoticeMs: 0 } } });
    const watch = grpcurl(t, address, WATCH);
    await watch.said('SERVING');
    t.expect((await guard.drain()).cut.requests).toBe(0);
    t.expect(await watch.exited, watch.stderr).toBe(0);
    t.expect(statusesIn(watch)).toEqual(['SERVING', 'NOT_SERVING']);
  });

  test('gets a well-formed refusal from an overloaded server, which stays healthy', async (t) => {
    const held = [];
    const unary = ({ request }, answer) => held.push(() => answer(null, request));
    const { address, calls } = await startNode(t, { unary }, { guard: { maxConcurrency: 1, maxWaitMs: 100 } });
    const admitted = grpcurl(t, address, 'test.Echo/Unary', { text: 'first' });
    await until(() => held.length === 1);

    const refused = grpcurl(t, address, 'test.Echo/Unary', { text: 'second' }, ['-v']);
    t.expect(await refused.exited).toBe(EXIT_UNAVAILABLE);
    t.expect(refused.stderr).toMatch(/Code: Unavailable\s+Message: .*overloaded/);
    const trailers = refused.lines.slice(refused.lines.indexOf('Response trailers received:'));
    t.expect(trailers).toContain('weirgate-refused: overloaded');
    t.expect(trailers).toContainEqual(t.expect.stringMatching(/^grpc-retry-pushback-ms: \d+$/));
    t.expect(await healthOf(t, address)).toBe('SERVING');

    held[0]();
    t.expect(await admitted.exited).toBe(0);
    t.expect(calls.map(({ request }) => request.text)).toEqual(['first']);
  });
});
