import { describe, test } from 'vitest';
import { launch } from '../proxy/support/process.mjs';
import { hasChromium, sharedBrowser } from '../support/browser.mjs';
import { until } from '../support/wait.mjs';
import { startFleet } from './support/fleet.mjs';

const PATIENCE_MS = 60_000;

describe.runIf(hasChromium())('the dashboard of fifty processes', { timeout: 3 * PATIENCE_MS }, () => {
  const newPage = sharedBrowser();

  async function open(context, options) {
    const fleet = await startFleet(context);
    const args = ['status', ...fleet.addresses, '--timeout', '30s', '--dashboard', '0'];
    const { stdout } = launch(context, args, { env: { WEIRGATE_ADMIN_TOKEN: '' } });
    await until(() => stdout.length > 0);
    const url = /http:\S+/.exec(stdout[0])[0];
    const page = await newPage(options);
    context.onTestFinished(() => page.close());
    const errors = [];
    page.on('pageerror', (error) => errors.push(error)).setDefaultTimeout(PATIENCE_MS);
    await page.goto(url);
    await page.getByText('45 of 50 answered').waitFor();
    const card = (name) => page.getByRole('region', { name });
    return { ...fleet, url, page, errors, card };
  }

  test('shows services, disputes and the dead on a phone, and notices another death', async (t) => {
    const { page, card, errors, servers, doubters, callers, dead } = await open(t, {
      viewport: { width: 360, height: 740 },
    });
    await page.getByText('5 of 50 processes did not answer').waitFor();
    t.expect(await card('Services').innerText()).toMatch(/5 serving\. Refused so far: 3 expired[^]*40 calling/);
    const disputed = await card('Disputed nodes').innerText();
    for (const text of [servers[0].url, ...doubters.map(({ address }) => address), 'in use for 38'])
      t.expect(disputed).toContain(text);
    t.expect((await card('Processes').getByRole('link').allInnerTexts()).slice(0, 5)).toEqual(dead);
    t.expect(await page.evaluate('document.documentElement.scrollWidth')).toBeLessThanOrEqual(360);
    await callers.at(-1).admin.close();
    await page.getByText('6 of 50 processes did not answer').waitFor();
    t.expect(errors).toEqual([]);
  });

  test('lets the keyboard alone find a process, put its node back, and return', async (t) => {
    const { page, card, errors, doubters } = await open(t);
    async function tabTo(locator) {
      await locator.waitFor();
      for (let presses = 0; !(await locator.evaluate((each) => each.matches(':focus-visible'))); presses++) {
        t.expect(presses).toBeLessThan(40);
        await page.keyboard.press('Tab');
      }
    }
    const { address, orders } = doubters[1];
    await tabTo(card('Processes').getByRole('searchbox'));
    await page.keyboard.type(`${address} `);
    await tabTo(card('Processes').getByRole('link', { name: address, exact: true }));
    await page.keyboard.press('Enter');
    await page.waitForURL(/process=/);
    await tabTo(page.getByRole('button', { name: /^Put back/ }));
    await page.keyboard.press('Enter');
    await until(() => orders.snapshot().nodes.every(({ state }) => state !== 'out'));
    await tabTo(page.getByRole('link', { name: /fleet/i }));
    await page.keyboard.press('Enter');
    await page.getByText('in use for 39').waitFor();
    t.expect(errors).toEqual([]);
  });

  test('passes a request on only to a process of the fleet', async (t) => {
    const { url, servers } = await open(t);
    const statusAt = async (address) => (await fetch(`${url}/status?process=${address}`)).status;
    t.expect([await statusAt(servers[0].address), await statusAt(new URL(servers[0].url).host)]).toEqual([200, 404]);
  });
});
