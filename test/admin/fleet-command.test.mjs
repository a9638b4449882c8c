import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'vitest';
import { folderWith, launch } from '../proxy/support/process.mjs';
import { until } from '../support/wait.mjs';
import { startFleet } from './support/fleet.mjs';

const start = (context, args) => launch(context, ['status', ...args], { env: { WEIRGATE_ADMIN_TOKEN: '' } });

async function status(context, ...args) {
  const run = start(context, ['--timeout', '15s', ...args]);
  return { code: await run.exited, stdout: run.stdout.join('\n'), stderr: run.stderr.join('\n') };
}

describe.concurrent('weirgate status for a fleet', () => {
  test('shows each service, the callers that disagree, and who did not answer', async (t) => {
    const { servers, doubters, dead, addresses } = await startFleet(t);
    const [text, json] = await Promise.all([status(t, ...addresses), status(t, '--json', ...addresses)]);
    t.expect(text).toMatchObject({ code: 0, stderr: '' });
    t.expect(text.stdout).toMatch(/^Health at .*: warn\n {2}5 of 50 processes did not answer\n/);
    t.expect(text.stdout).toMatch(/^orders +5 serving .* 3 expired$/m);
    t.expect(text.stdout).toMatch(/^orders +40 calling /m);
    t.expect(text.stdout).toContain(doubters.map(({ address }) => address).join(', '));
    const { disputes, processes } = JSON.parse(json.stdout);
    t.expect(disputes.map(({ node, views }) => [node, views.map(({ callers }) => callers.length)])).toEqual([
      [servers[0].url, [2, 38]],
    ]);
    t.expect(processes.slice(0, 5).map(({ address }) => address)).toEqual(dead);
    t.expect(processes.filter(({ level }) => level === 'silent').map(({ address }) => address)).toEqual(dead);
  });

  test('follows a source as it changes', async (t) => {
    const { addresses } = await startFleet(t);
    const file = join(folderWith(t, { nodes: addresses[0] }), 'nodes');
    const { stdout } = start(t, ['--watch', '--json', '--timeout', '30s', `file://${file}`]);
    const listed = () => JSON.parse(stdout.at(-1) ?? '{}').processes?.filter(({ level }) => level === 'ok').length;
    await until(() => listed() === 1);
    writeFileSync(file, addresses.slice(0, 3).join('\n'));
    await until(() => listed() === 3);
  });

  test('takes the hosts from a source, and the port from --port', async (t) => {
    const { addresses } = await startFleet(t);
    const file = join(folderWith(t, { nodes: '127.0.0.1:1' }), 'nodes');
    const { stdout } = await status(t, '--json', '--port', addresses[0].split(':')[1], `file://${file}`);
    t.expect(JSON.parse(stdout).processes).toEqual([{ address: addresses[0], level: 'ok', message: null }]);
  });

  test('fails if no process answers', async (t) => {
    const { code, stdout } = await status(t, ...(await startFleet(t)).dead.slice(1));
    t.expect([code, stdout]).toEqual([1, t.expect.stringContaining('4 of 4 processes did not answer')]);
  });

  test.for([
    ['file:///nodes 9901', 'A source must be the only address'],
    ['--port 9901 1 2', 'goes with a source'],
    ['9901 http://', 'http://'],
  ])('turns down %j', async ([args, message], t) => {
    t.expect(await status(t, ...args.split(' '))).toMatchObject({
      code: 2,
      stderr: t.expect.stringContaining(message),
    });
  });
});
