import http from 'node:http';
import net from 'node:net';
import express from 'express';
import { describe, expect, it } from 'vitest';
import { createGuard } from '../../src/index.js';

describe('createGuard', () => {
  it.for([
    ['nothing', () => undefined],
    ['options', () => ({ drainOn: ['SIGTERM'] })],
    ['an Express application', express],
    ['a TCP server', net.createServer],
  ])('says where to find the server when it is given %s', ([, make]) => {
    expect(() => createGuard(make())).toThrow(/needs a node:http, node:https or node:http2 server.*app\.listen\(\)/);
  });

  it('refuses a second guard on one server', () => {
    const server = http.createServer();
    createGuard(server);
    expect(() => createGuard(server)).toThrow('This server already has a guard');
  });

  it.for([
    [null, 'The options must be an object, but is null'],
    [{ drainon: [] }, 'Option "drainon" is unknown. Did you mean "drainOn"?'],
    [{ drain: { deadline: 1 } }, 'Option "drain.deadline" is unknown. Did you mean "deadlineMs"?'],
    [{ drainOn: ['SIGKILL'] }, /Option "drainOn\[0\]" must be one of SIGTERM, .* but is "SIGKILL"/],
    [{ drainOn: 'TERM' }, /Option "drainOn" must be .*SIGTERM.* but is "TERM"/],
    [{ name: ' ' }, 'Option "name" must be text of 1 to 200 characters, but is " "'],
    [{ name: 'x'.repeat(201) }, 'Option "name" must be text of 1 to 200 characters'],
    [{ cleanUp: true }, 'Option "cleanUp" must be a function, but is true'],
    [{ ready: () => {} }, 'Option "ready" must be a promise, but is a function'],
    [{ drain: { minNoticeMs: -1 } }, /"drain.minNoticeMs" must be a number of milliseconds from 0 to \d+, but is -1/],
    [{ drain: { deadlineMs: '5s' } }, /"drain.deadlineMs" must be a number of milliseconds .* but is "5s"/],
    [
      { drain: { minNoticeMs: 500, maxNoticeMs: 100 } },
      'Option "drain.maxNoticeMs" must be at least minNoticeMs (500), but is 100',
    ],
    [
      { drain: { minNoticeMs: 500, deadlineMs: 100 } },
      'Option "drain.deadlineMs" must be at least minNoticeMs (500), but is 100',
    ],
    [
      { drain: { maxNoticeMs: 500, deadlineMs: 100 } },
      'Option "drain.deadlineMs" must be at least maxNoticeMs (500), but is 100',
    ],
    [
      { drain: { minNoticeMs: 200, maxNoticeMs: 500, deadlineMs: 100 } },
      'Option "drain.deadlineMs" must be at least maxNoticeMs (500), but is 100',
    ],
  ])('names the fault in %j, and leaves the server as it was', ([options, message]) => {
    const server = http.createServer();
    expect(() => createGuard(server, options)).toThrow(message);
    expect(createGuard(server).snapshot().phase).toBe('serving');
  });
});
