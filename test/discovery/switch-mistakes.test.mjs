import { describe, test } from 'vitest';
import { runSwitch as runInProcess } from '../../src/cli/switch/command.js';
import { UsageError } from '../../src/terminal/usage-error.js';
import { rejection } from '../support/wait.mjs';
import { runSwitch } from './support/switch-users.mjs';

// Each mistake is found before the store is asked.
const STORE = 'etcd://operator:hunter2@127.0.0.1:1/switches/';

describe.concurrent('a mistake in "weirgate switch"', () => {
  test.for([
    ['refunds', undefined, {}, 'Say off, on or auto'],
    ['off', 'refunds', {}, 'The state must be'],
    [' ', 'off', {}, 'The name must be'],
    ['refunds', 'off', { service: '' }, '--service must be'],
    ['é'.repeat(50), 'off', {}, 'limit of 253'],
    ['refunds', 'off', { for: '30' }, '--for needs a unit'],
    ['refunds', 'off', { for: '0' }, '--for must be from 1s to 366d'],
    ['refunds', 'off', { for: '367d' }, '--for must be from 1s to 366d'],
    ['refunds', 'auto', { for: '1h' }, '--for goes with on or off'],
    ['refunds', 'off', { json: true }, '--json goes with the list'],
    ['refunds', 'off', { store: STORE.replace('etcd', 'consul') }, '--store must begin with etcd:// or k8s://'],
    ['refunds', 'off', { store: STORE.replace('/switches/', '') }, 'needs a prefix'],
    [STORE, undefined, {}, 'Say off, on or auto'],
    [STORE, 'off', {}, 'A store goes after --store'],
  ])('%j %j %j is named, without the password', async ([name, state, flags, words], { expect }) => {
    const error = await rejection(runInProcess(name, state, { store: STORE, ...flags }));
    expect(error).toBeInstanceOf(UsageError);
    expect(error.message).toContain(words);
    expect(error.message).not.toContain('hunter2');
  });

  test.for([
    { args: ['refunds', 'off'], words: 'Name the store with --store or WEIRGATE_SWITCHES' },
    { args: [`--stor=${STORE}`], words: "unknown option '--stor'" },
  ])('$words ends with exit code 2', async ({ args, words }, { expect }) => {
    const { code, stdout, stderr } = await runSwitch('', ...args);
    expect({ code, stdout }).toEqual({ code: 2, stdout: '' });
    expect(stderr).toContain(words);
    expect(stderr).not.toContain('hunter2');
  });
});
