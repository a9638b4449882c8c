import { describe, expect, test } from 'vitest';
import { keyOf, readSwitch, recordText } from '../../src/discovery/switches/record.js';

const NOON = Date.UTC(2030, 0, 31, 12);
const OFF = '{"version":1,"hold":"off"}';

// Stores hold these, and fleets run several releases at once. Add to them, and change none.
const VERSION_1 = [
  ['refunds', OFF, { name: 'refunds', hold: 'off', until: Infinity }],
  [
    'observe-only.Checkout-2',
    '{"version":1,"hold":"on","until":"2030-01-31T12:00:00.000Z"}',
    { name: 'observe-only', service: 'Checkout-2', hold: 'on', until: NOON },
  ],
  ['a_2eb_5fc.d_20e_2f', OFF, { name: 'a.b_c', service: 'd e/', hold: 'off', until: Infinity }],
  ['caf_c3_a9_0a._f0_9f_9b_92', OFF, { name: 'café\n', service: '🛒', hold: 'off', until: Infinity }],
];

describe('a stored switch', () => {
  test.for(VERSION_1)('%s is read and written as in version 1', ([key, text, meaning]) => {
    expect(readSwitch(key, text)).toEqual(meaning);
    expect([keyOf(meaning), recordText(meaning)]).toEqual([key, text]);
  });

  test.for([
    ['\ufeff{\r\n  "hold": "off",\r\n  "version": 1,\r\n  "by": "ann"\r\n}\r\n', Infinity],
    ['{"version":1,"hold":"off","until":null}', Infinity],
    ['{"version":1,"hold":"off","until":"2030-01-31 07:00:00-0500"}', NOON],
    ['{"version":1,"hold":"off","until":"2030-01-31T13:30+01:30"}', NOON],
    ['{"version":1,"hold":"off","until":"2030-01-31T12:00:00.000000000Z"}', NOON],
  ])('%j, as another tool may write it, is read', ([text, until]) => {
    expect(readSwitch('refunds', text)).toEqual({ name: 'refunds', hold: 'off', until });
  });

  test.for([
    ['', 'is not JSON'],
    ['null', 'has no version'],
    ['{"hold":"off"}', 'has no version'],
    ['{"version":2,"hold":"off"}', 'has version 2'],
    ['{"version":1,"hold":"auto"}', 'must have a hold of "on" or "off", but has "auto"'],
    ['{"version":1,"hold":"off","until":"2030-01-31T12:00:00"}', 'must end at a time such as'],
    ['{"version":1,"hold":"off","until":"2030-02-30T12:00:00Z"}', 'must end at a time such as'],
    ['{"version":1,"hold":"off","until":1896091200}', 'must end at a time such as'],
  ])('%j is refused', ([text, problem]) => {
    expect(() => readSwitch('refunds', text)).toThrow(`The switch "refunds" ${problem}`);
  });

  // Two keys for one switch could disagree, and the command could remove only one of them.
  test.for(['', 'a.b.c', 'a.', 'a/b', 'my_feature', '_61', 'a_2Eb', '_ff'])('the key %j is refused', (key) => {
    expect(() => readSwitch(key, OFF)).toThrow('has a key that is not FEATURE or FEATURE.SERVICE');
  });
});
