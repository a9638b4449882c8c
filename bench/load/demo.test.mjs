import { test } from 'vitest';
import { checkStory, OUTSIDE_SETTINGS, tableRow } from '../../test/support/demo-story.mjs';
import { startDemo } from '../../test/support/demo.mjs';

test("the demo's deploy loses no call, and it leaves nothing behind", { timeout: 150_000 }, async (t) => {
  const demo = startDemo(t.onTestFinished, OUTSIDE_SETTINGS);
  const code = await demo.exited;
  t.expect(demo.processCount()).toBe(0);
  await demo.outputEnded;
  const { stdout, stderr } = demo;
  t.expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  checkStory(stdout);
  t.expect(tableRow(stdout, 'Rolling deploy').weirgate.failed, stdout).toBe(0);
});
