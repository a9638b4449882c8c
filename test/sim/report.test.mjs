import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { tableText } from '../../dist/cli/sim/text.js';
import { goodputChart } from '../../dist/sim/report/goodput-chart.js';
import { chartImage } from '../../dist/sim/report/image.js';
import { latency, percentage } from '../../dist/text/numbers.js';
import { reportPage } from '../../dist/sim/report/page.js';
import { readScenario } from '../../dist/sim/scenario-rules.js';
import { hasChromium, sharedBrowser } from '../support/browser.mjs';
import { simulate } from '../support/simulate.mjs';

const OUTAGE = {
  duration: '10s',
  timeout: '500ms',
  nodes: { count: 3 },
  load: '70%',
  faults: { at: '2s', do: 'kill', nodes: 2, for: '3s' },
  judge: { from: '2s', to: '8s' },
};

function compare(changes = {}, name = 'test') {
  const given = { ...OUTAGE, ...changes };
  const runs = ['none', 'default'].map((policy) => ({ policy, result: simulate(given, policy) }));
  return { scenario: readScenario(given, name), seed: 1, runs };
}

describe('the figures', () => {
  test('a rare outcome is not rounded away', () => {
    const shown = [0, 1, 5000, 9999, 10_000].map((part) => percentage(part, 10_000));
    expect(shown).toEqual(['0%', '<0.1%', '50.0%', '>99.9%', '100%']);
  });

  test('any latency fits its column', () => {
    const shown = [null, 0.0123, 40.3, 999, 1230, 999_000, 1_000_000, 605_000_000].map(latency);
    expect(shown).toEqual(['-', '0.01ms', '40.3ms', '999ms', '1.23s', '999s', '0.28h', '168h']);
  });

  test.for([
    [{ load: '1000%' }, /Offered load is off the scale: 3,\d\d0\/s/],
    [{ load: '1/s' }, /Capacity is off the scale: 300\/s/],
    [{ load: '0%' }, /because no call was made[^]*No call was made/],
    [{ load: '0%', faults: { at: '0s', do: 'kill' } }, /No call was made/],
    [{ faults: { at: '0s', do: 'kill' } }, /because no node could serve a call[^]*No call was served/],
    [{ timeout: '1ms' }, /No call was served/],
    [{ nodes: { count: 200 }, load: '10/s' }, /State of 40 of the 200 nodes/],
    [{ duration: '7d', nodes: {}, faults: [], load: '0.001/s' }, />7d</],
  ])('%j is drawn, and says what is missing', ([changes, note]) => {
    const comparison = compare(changes);
    const page = reportPage(comparison);
    expect(page).toMatch(note);
    expect(page + tableText(comparison)).not.toMatch(/NaN|Infinity|undefined|null/);
  });

  test('ten times the load leaves the capacity in the upper half of the plot', () => {
    const comparison = compare({ load: '1000%' });
    const [, fromTop] = /class="line capacity" d="M0 (\d+)/.exec(goodputChart(comparison, comparison.runs).svg.text);
    expect(Number(fromTop)).toBeLessThan(500);
  });
});

describe.runIf(hasChromium())('in a browser', () => {
  const newPage = sharedBrowser();
  let folder;

  beforeAll(() => void (folder = mkdtempSync(join(tmpdir(), 'weirgate-report-'))));
  afterAll(() => rmSync(folder, { recursive: true }));

  /** `trouble` collects every other request, and every complaint, such as that a request was blocked. */
  async function open(write, { name = 'report.html', ...options } = {}) {
    const url = pathToFileURL(join(folder, name)).href;
    write(join(folder, name));
    const page = await newPage(options);
    const trouble = [];
    page.on('request', (request) => request.url() !== url && trouble.push(request.url()));
    page.on('console', (message) => trouble.push(message.text()));
    await page.goto(url);
    return { page, trouble };
  }

  const reportOf = (comparison) => (path) => writeFileSync(path, reportPage(comparison));

  test('the page draws each policy on the same axes, with no script and no request', async () => {
    const comparison = compare({ load: '150%' });
    const { page, trouble } = await open(reportOf(comparison), { javaScriptEnabled: false });
    expect(await page.locator('tbody th').allTextContents()).toEqual(['No protection', 'weirgate defaults']);
    expect(await page.locator('tbody td').first().textContent()).toBe(
      comparison.runs[0].result.shareOfIdeal.toFixed(3),
    );
    expect(await page.getByRole('img').count()).toBe(6);

    const boxOf = (selector) => page.locator(`#default .plot ${selector}`).first().boundingBox();
    const frame = await boxOf('.area');
    expect(frame.width).toBeGreaterThan(250);
    for (const line of ['.goodput', '.offered', '.capacity', '.median', '.p99', '.timeout'])
      expect((await boxOf(line)).width / frame.width, line).toBeGreaterThan(0.9);
    expect((await boxOf('.out')).width / frame.width).toBeGreaterThan(0.25);
    expect((await boxOf('.span')).width / frame.width).toBeCloseTo(0.6);
    expect(((await boxOf('.span')).x - frame.x) / frame.width).toBeCloseTo(0.2);

    const axesOf = (policy) =>
      page.locator(`#${policy} :is(.level, .time)`).evaluateAll((all) => all.map((each) => each.outerHTML));
    expect((await axesOf('none')).length).toBeGreaterThan(20);
    expect(await axesOf('default')).toEqual(await axesOf('none'));
    expect(trouble).toEqual([]);
  });

  test("the user's text stays text", async () => {
    const hostile = `</title></p><script>document.title = 1</script><img src=x.png onerror="alert('&amp;')">`;
    const { page, trouble } = await open(reportOf(compare({ description: `${hostile}\x07` }, hostile)));
    expect(await page.title()).toBe(`${hostile} - weirgate sim`);
    expect(await page.locator('h1').textContent()).toBe(hostile);
    expect(await page.locator('.description').textContent()).toBe(`${hostile}\\u0007`);
    expect(await page.locator('script, img').count()).toBe(0);
    expect(trouble).toEqual([]);
  });

  test('it fits a phone, and follows the dark scheme', async () => {
    const write = reportOf(compare({ description: 'x'.repeat(300) }));
    const { page } = await open(write, { viewport: { width: 340, height: 700 } });
    const paper = () => page.evaluate('getComputedStyle(document.body).backgroundColor');
    expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(340);
    expect((await page.locator('.time').first().boundingBox()).height).toBeGreaterThanOrEqual(12);
    expect(await paper()).toBe('rgb(255, 255, 255)');
    await page.emulateMedia({ colorScheme: 'dark' });
    expect(await paper()).toBe('rgb(18, 22, 28)');
  });

  test('the goodput chart stands alone as an image, with a line for each policy', async () => {
    const comparison = compare();
    const write = (path) => writeFileSync(path, chartImage(goodputChart(comparison, comparison.runs), 'A & <B>'));
    const { page, trouble } = await open(write, { name: 'goodput.svg' });
    expect(await page.locator('parsererror').count()).toBe(0);
    expect(await page.locator('.plot .goodput').count()).toBe(2);
    expect((await page.locator('.plot .goodput.default').boundingBox()).width).toBeGreaterThan(600);
    expect(trouble).toEqual([]);
  });
});
