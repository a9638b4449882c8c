import { spawn } from 'node:child_process';
import { existsSync, linkSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { afterAll, describe, test } from 'vitest';
import { readPolicies, readSeed } from '../../dist/cli/sim/flags.js';
import { Progress } from '../../dist/cli/sim/progress.js';
import { builtInNames } from '../../dist/sim/scenario-file.js';
import { simulate } from '../support/simulate.mjs';

const inProject = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

const folder = mkdtempSync(join(tmpdir(), 'weirgate-sim-'));
afterAll(() => rmSync(folder, { recursive: true }));

const contentsOf = (name) => readFileSync(join(folder, name), 'utf8');

function save(name, scenario) {
  writeFileSync(join(folder, name), JSON.stringify(scenario));
  return name;
}

const SMALL = {
  description: 'A small surge.',
  duration: '6s',
  timeout: '300ms',
  nodes: { count: 2 },
  load: '200%',
  judge: { from: '1s' },
};
const small = save('small.json', SMALL);
/** It would run for minutes, so a test that ends has found its mistake before the run. */
const endless = save('endless.json', { nodes: { count: 20 }, load: '1000/s', duration: '1d' });

function start(args, nodeFlags = []) {
  const child = spawn(process.execPath, [...nodeFlags, inProject('dist/cli/main.js'), 'sim', ...args], {
    cwd: folder,
    timeout: 50_000,
  });
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) child[name].setEncoding('utf8').on('data', (text) => (output[name] += text));
  const ended = new Promise((resolve) => child.on('close', (code, signal) => resolve({ code, signal, ...output })));
  return { child, ended };
}

const sim = (...args) => start(args).ended;
const widest = (text) => Math.max(...text.split('\n').map((line) => line.length));
const rowsOf = (table) => table.match(/^[a-z]+ {2,}\S.*/gm).map((row) => row.split(/ +/));

describe.concurrent('the output', () => {
  test('the table gives the figures of each policy in 80 columns', async ({ expect }) => {
    const { code, stdout } = await sim(small, '--seed', '7');
    const result = simulate(SMALL, 'default', 7);
    const percent = (count) => `${((100 * count) / result.calls).toFixed(1)}%`;
    expect(code).toBe(0);
    expect(stdout).toMatch(/^small: A small surge\.\n2 nodes, 1 caller, timeout 300ms, seed 7\.\nJudged from 1s to 6s/);
    expect(rowsOf(stdout).map(([policy]) => policy)).toEqual(['none', 'breaker', 'throttle', 'metered', 'default']);
    const [, share, served, refused, , failed, attempts, median, p99] = rowsOf(stdout).at(-1);
    expect([share.replace('*', ''), served, refused, failed, attempts, median, p99]).toEqual([
      result.shareOfIdeal.toFixed(3),
      percent(result.good),
      percent(result.refused),
      '0%',
      (result.attempts / result.calls).toFixed(2),
      `${result.medianMs}ms`,
      `${result.p99Ms}ms`,
    ]);
    expect(widest(stdout)).toBeLessThanOrEqual(80);
  });

  test('a share above 1 is explained, and only then', async ({ expect }) => {
    const [above, below] = await Promise.all([sim('burst', '--policy', 'none'), sim(small, '--policy', 'none')]);
    expect(above.stdout).toMatch(/^none +\*1\.\d{3} [^]*^\* A share can pass 1/m);
    expect(below.stdout).toMatch(/^none +0\.\d{3} [^*]*$/m);
    expect(below.stdout).not.toContain('*');
  });

  test('the JSON has a version, and the policies in the order asked for', async ({ expect }) => {
    const { stdout } = await sim(small, '--json', '--policy', 'Default, none', '--policy', 'default,breaker');
    const { runs, ...rest } = JSON.parse(stdout);
    const { good, calls, refused, timedOut, shareOfIdeal, series } = simulate(SMALL);
    expect(rest).toMatchObject({ formatVersion: 1, seed: 1, scenario: { name: 'small', judge: { fromMs: 1000 } } });
    expect(runs.map(({ policy }) => policy)).toEqual(['default', 'none', 'breaker']);
    expect(runs[0]).toMatchObject({ served: good, calls, refused, timedOut, shareOfIdeal });
    expect(runs[0].series.goodput).toEqual(series.goodput);
  });

  test('the same seed gives the same bytes, and another seed does not', async ({ expect }) => {
    const outputs = async (seed, report) => {
      const [table, json] = await Promise.all([
        sim(small, '--policy', 'breaker,default', '--seed', seed, '--report', report),
        sim(small, '--policy', 'breaker,default', '--seed', seed, '--json'),
      ]);
      return { table: table.stdout, json: json.stdout, page: contentsOf(report) };
    };
    const [first, again, other] = await Promise.all([
      outputs('0', 'a.html'),
      outputs('0', 'b.html'),
      sim(small, '--policy', 'breaker,default', '--seed', '4294967295', '--json'),
    ]);
    expect(again).toEqual(first);
    expect(JSON.parse(other.stdout).runs).not.toEqual(JSON.parse(first.json).runs);
  });

  test('--list names every scenario, and so does a bare command', async ({ expect }) => {
    const [list, json, bare] = await Promise.all([sim('--list'), sim('--list', '--json'), sim()]);
    expect(list.stdout.match(/^\S+/gm)).toEqual(builtInNames());
    expect(list.stdout).toMatch(/^surge +Three times/m);
    expect(widest(list.stdout)).toBeLessThanOrEqual(80);
    expect(JSON.parse(json.stdout).scenarios.map(({ name }) => name)).toEqual(builtInNames());
    expect(bare).toMatchObject({ code: 2, stdout: '', stderr: expect.stringContaining(list.stdout) });
  });

  test('the example runs, and its own options make a difference', async ({ expect }) => {
    const { code, stdout } = await sim(inProject('examples/fleet.yaml'), '--policy', 'default,custom');
    const [defaults, custom] = rowsOf(stdout);
    expect([code, custom[0]]).toEqual([0, 'custom']);
    expect(custom.slice(1)).not.toEqual(defaults.slice(1));
  });

  test("the user's text cannot drive the terminal", async ({ expect }) => {
    const hostile = 'a\x1b[2J\x9b\r\x07\u202eb';
    const description = `${hostile} ${'x'.repeat(200)}`;
    const file = save('n\x1b[1m.json', { ...SMALL, description });
    const [json, ...others] = await Promise.all([
      sim(file, '--json', '--policy', 'none'),
      sim(file, '--policy', 'none'),
      sim(save('key.json', { [hostile]: 1 })),
      sim(`--${hostile}`),
    ]);
    for (const { stdout, stderr } of [json, ...others]) {
      expect(stdout + stderr).toContain('\\u001b[2J\\u009b');
      expect((stdout + stderr).replaceAll('\n', '')).toMatch(/^[ -~]+$/);
    }
    expect(JSON.parse(json.stdout).scenario.description).toBe(description);
    expect(widest(others[0].stdout)).toBe(80);
  });
});

describe.concurrent('a mistake exits with 2 before the run', () => {
  linkSync(join(folder, endless), join(folder, 'hard-link'));
  symlinkSync(endless, join(folder, 'soft-link'));

  test.for([
    { args: ['serge'], message: 'is neither a file nor a built-in scenario. Those are: batch' },
    { args: ['.'], message: '. cannot be read: it is a folder' },
    { args: [save('wrong.json', { ...SMALL, load: 7 })], message: 'wrong.json:1: Option "load" must be' },
    { args: [endless, '--seed', '4294967296'], message: '--seed must be a whole number from 0 to 4294967295' },
    {
      args: [endless, '--policy', 'none,braker'],
      message: 'none, breaker, throttle, metered, default, custom, but names "braker"',
    },
    { args: [endless, '--policy', 'custom'], message: 'needs a scenario file with options under "cluster"' },
    { args: [endless, '--list'], message: '--list takes no scenario' },
    { args: [endless, '--report', 'missing/a.html'], message: 'its folder does not exist' },
    { args: [endless, '--report', '.'], message: 'it is a folder' },
    { args: [endless, '--report', '--json'], message: "--report needs a file's name" },
    { args: [endless, '--report', 'hard-link'], message: 'it is the scenario file' },
    { args: [endless, '--report', 'soft-link'], message: 'it is the scenario file' },
  ])('$args', async ({ args, message }, { expect }) => {
    const { code, stdout, stderr } = await sim(...args);
    expect({ code, stdout }).toEqual({ code: 2, stdout: '' });
    expect(stderr).toMatch(/^error: .*\n$/);
    expect(stderr).toContain(message);
  });
});

describe('the flags', () => {
  test.for(['1.5', '-1', '1e3', '0x10', ''])('%j is no seed', (typed, { expect }) => {
    expect(() => readSeed(typed)).toThrow('--seed must be a whole number');
  });

  test('a list of no policy is a mistake', ({ expect }) => {
    expect(() => readPolicies(',', {})).toThrow('--policy must name');
  });
});

describe.concurrent('a run that is cut short', () => {
  /** Makes the command's clock run fast, so that a run counts as long at once. */
  const HURRY = ['--import', 'data:text/javascript,let now = 0; performance.now = () => (now += 1000);'];

  test.for([
    { report: 'new.html', before: undefined },
    { report: 'old.html', before: 'an earlier report' },
  ])('Ctrl-C ends it, and leaves $report as it was', async ({ report, before }, { expect }) => {
    if (before !== undefined) writeFileSync(join(folder, report), before);
    const { child, ended } = start([endless, '--report', report], HURRY);
    child.stderr.once('data', () => child.kill('SIGINT'));
    const { signal, stdout, stderr } = await ended;
    expect({ signal, stdout }).toEqual({ signal: 'SIGINT', stdout: '' });
    expect(stderr).toMatch(/^(Simulating none \(policy 1 of 5\): \d+%\n)+$/);
    expect(existsSync(join(folder, report)) ? contentsOf(report) : undefined).toBe(before);
  });

  test('a closed pipe is quiet, and the report is still written', async ({ expect }) => {
    const { child, ended } = start([small, '--json', '--policy', 'none', '--report', 'piped.html']);
    child.stdout.destroy();
    expect(await ended).toMatchObject({ code: 0, stderr: '' });
    expect(contentsOf('piped.html')).toMatch(/<\/html>\n$/);
  });

  test('progress that nobody reads does not end it', async ({ expect }) => {
    const { child, ended } = start([small, '--policy', 'default'], HURRY);
    child.stderr.destroy();
    expect(await ended).toMatchObject({ code: 0, stdout: expect.stringMatching(/^default /m) });
  });
});

describe('progress', () => {
  function writesOver(runMs, isTTY) {
    const writes = [];
    const { TERM } = process.env;
    let now = 0;
    process.env.TERM = 'xterm';
    const stream = { isTTY, columns: 80, hasColors: () => false, write: (text) => writes.push(text) };
    const progress = new Progress(stream, () => now);
    process.env.TERM = TERM ?? '';
    for (; now < runMs; now += 50)
      progress.update(() => `Simulating default (policy 2 of 2): ${Math.floor((100 * now) / runMs)}%`);
    progress.clear();
    return writes;
  }

  test('a short run shows none', ({ expect }) => {
    expect([writesOver(900, true), writesOver(4000, false)]).toEqual([[], []]);
  });

  test('a pipe gets a plain line now and then', ({ expect }) => {
    expect(writesOver(20_000, false)).toEqual(
      [25, 75].map((percent) => `Simulating default (policy 2 of 2): ${percent}%\n`),
    );
  });

  test('a terminal gets one line, which is drawn over and then erased', ({ expect }) => {
    const erase = '\r\x1b[1A\x1b[J';
    const line = (percent) => `Simulating default (policy 2 of 2): ${percent}%\n`;
    expect(writesOver(1200, true)).toEqual([line(83), erase + line(91), erase]);
  });
});
