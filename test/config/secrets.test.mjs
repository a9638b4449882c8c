import { expect, test } from 'vitest';
import { EventLog } from '../../src/telemetry/event-log.js';
import { GUARD_MESSAGES } from '../../src/telemetry/messages/guard.js';
import { withoutSecrets } from '../../src/text/secrets.js';
import { shown } from '../../src/text/shown.js';

test.for([
  ['http://a:1/b', 'http://a:1/b'],
  ['http://ann:s3cret@a:x/b', 'http://...@a:x/b'],
  ['http://ann:p@ss/s3cret@a', 'http://...@a'],
  ['s3cret@a', '...@a'],
  ['ann:s3://cret@a', '...@a'],
  ['a/b?token=s3cret', 'a/b?...'],
  ['consul://ann:s3cret@a/b&token=s3cret', 'consul://...@a/b&...'],
  ['http://a/#s3cret', 'http://a/#...'],
  ['http://a/?token=x@s3cret', 'http://...'],
  ['http://ann:s3cret?@a', 'http://...'],
])('the address %s is shown as %s', ([address, safe]) => {
  expect(withoutSecrets(address)).toBe(safe);
});

test.for([
  ['why? #1', 'why? #1'],
  ['ann@example.com', 'ann@example.com'],
  ['/srv/@shop/key.pem', '/srv/@shop/key.pem'],
  ['ann:s3cret@a', '...@a'],
  ['probe: htp://ann:s3 cret@a', 'probe: htp://...@a'],
  ['to ann:s3cret@a, or http://b?key=s3cret', 'to ...@a, or http://b?...'],
])('the value %s is quoted as %s', ([value, safe]) => {
  expect(shown(value)).toBe(`"${safe}"`);
});

test('a dependency or a feature that is named by a URL is logged without its password', () => {
  const name = 'redis://ann:s3cret@db';
  const log = new EventLog('guard', () => 'shop', GUARD_MESSAGES);
  log.emit('dependency', { name, up: true });
  log.emit('dependency', { name, up: false, error: new Error(name) });
  expect(log.since(0)[0].message).toBe('dependency redis://...@db is up: its probe passed');
  expect(JSON.stringify(log.since(0))).not.toContain('s3cret');
  log.emit('feature', { name, enabled: false, hold: 'auto', evidence: [{ kind: 'dependency', dependency: name }] });
  expect(log.since(0)[2].message).toBe('feature redis://...@db is off: dependency redis://...@db is down');
});
