import { describe, test } from 'vitest';
import { startDemo } from '../../test/support/demo.mjs';

function tableRow(stdout, part) {
  const [, figures] = stdout.match(new RegExp(`^${part}((?: +\\d+){6})$`, 'm'));
  const numbers = figures.trim().split(/ +/).map(Number);
  const side = ([calls, failed, noCapacity]) => ({ calls, failed, noCapacity });
  return { plain: side(numbers), weirgate: side(numbers.slice(3)) };
}

describe('weirgate demo', () => {
  test('tells the whole story, and leaves nothing behind', { timeout: 150_000 }, async ({ expect, onTestFinished }) => {
    // Neither may reach the library: one is unreadable and would throw, and the other would outlast the deploy's grace.
    const demo = startDemo(onTestFinished, { WEIRGATE_OBSERVE_ONLY: 'maybe', KUBERNETES_SERVICE_HOST: '127.0.0.1' });
    const code = await demo.exited;
    expect(demo.processCount()).toBe(0);
    await demo.outputEnded;
    const { stdout, stderr } = demo;
    expect({ code, stderr }).toEqual({ code: 0, stderr: '' });

    expect(stdout).not.toContain('\x1b');
    expect(stdout).not.toMatch(/NaN|Infinity|undefined/);
    expect(stdout.split('\n').filter((line) => line.length > 80)).toEqual([]);
    expect(stdout).toMatch(/Every node is killed.*Node 3 comes back.*Rolling deploy.*Goodput.*Failed calls/s);
    expect(stdout).toMatch(/^ *\d+ s +without: +\d+\/s served, +\d+ failed +with: +\d+\/s served, +\d+ failed$/m);
    expect(stdout.match(/^ *\d+ s .*(?: +[█░·]{17} +\d+ \/ +\d+){2}$/gm).length).toBeGreaterThanOrEqual(12);

    const parts = ['Steady load', 'Outage', 'Nodes return', 'Rolling deploy'].map((part) => tableRow(stdout, part));
    const [, outage, , deploy] = parts;
    for (const side of ['plain', 'weirgate']) {
      const sum = (column) => parts.reduce((total, part) => total + part[side][column], 0);
      expect(tableRow(stdout, 'Whole run')[side]).toMatchObject({ calls: sum('calls'), failed: sum('failed') });
      expect(outage[side].failed).toBeGreaterThan(0);
      expect(outage[side].noCapacity).toBeGreaterThan(0);
    }
    expect(deploy.weirgate.calls).toBeGreaterThan(0);
    expect(deploy.weirgate.failed, stdout).toBe(0);
  });
});
