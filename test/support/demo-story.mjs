import assert from 'node:assert/strict';
import { sum } from './sum.mjs';

/** Neither may reach the library: one is unreadable and would throw, and the other would outlast the deploy's grace. */
export const OUTSIDE_SETTINGS = { WEIRGATE_OBSERVE_ONLY: 'maybe', KUBERNETES_SERVICE_HOST: '127.0.0.1' };

export function tableRow(stdout, part) {
  const [, figures] = stdout.match(new RegExp(`^${part}((?: +\\d+){6})$`, 'm'));
  const numbers = figures.trim().split(/ +/).map(Number);
  const side = ([calls, failed, noCapacity]) => ({ calls, failed, noCapacity });
  return { plain: side(numbers), weirgate: side(numbers.slice(3)) };
}

/** What a whole run of `weirgate demo` prints, however busy the machine is. */
export function checkStory(stdout) {
  assert.ok(!stdout.includes('\x1b'));
  assert.doesNotMatch(stdout, /NaN|Infinity|undefined/);
  assert.doesNotMatch(stdout, /^.{81}/m);
  assert.match(stdout, /Every node is killed.*Node 3 comes back.*Rolling deploy.*Goodput.*Failed calls/s);
  assert.match(stdout, /^ *\d+ s +without: +\d+\/s served, +\d+ failed +with: +\d+\/s served, +\d+ failed$/m);
  assert.ok(stdout.match(/^ *\d+ s .*(?: +[█░·]{17} +\d+ \/ +\d+){2}$/gm).length >= 12);

  const parts = ['Steady load', 'Outage', 'Nodes return', 'Rolling deploy'].map((part) => tableRow(stdout, part));
  const [, outage, , deploy] = parts;
  for (const side of ['plain', 'weirgate']) {
    for (const column of ['calls', 'failed'])
      assert.equal(tableRow(stdout, 'Whole run')[side][column], sum(parts.map((part) => part[side][column])));
    assert.ok(outage[side].failed > 0 && outage[side].noCapacity > 0);
  }
  assert.ok(deploy.weirgate.calls > 0);
}
