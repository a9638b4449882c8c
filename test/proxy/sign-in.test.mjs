import { Agent } from 'node:http';
import { expect, test } from 'vitest';
import { OPENING, signInOfConnections } from '../support/sign-in.mjs';
import { inTurn, together, until } from '../support/wait.mjs';
import { proxied, ROLES, send } from './support/traffic.mjs';

function clientOf({ onTestFinished }, url) {
  const agent = new Agent({ keepAlive: true, maxSockets: 1 });
  onTestFinished(() => agent.destroy());
  const ask = (authorization) => send(url, '/', { agent, headers: authorization && { authorization } });
  return Object.assign(ask, { leave: () => agent.destroy() });
}

test.concurrent.for(ROLES)('clients that sign in at once each stay who they are, when %s', async (role, t) => {
  const { url } = await proxied(t, signInOfConnections, { count: 3, listener: { role } });
  const stranger = clientOf(t, url);
  const names = await together(8, async (i) => {
    const ask = clientOf(t, url);
    const challenge = (await ask(OPENING)).headers['www-authenticate'];
    await ask(`${challenge}:user${i}`);
    expect((await stranger()).status).toBe(401);
    return inTurn(4, async () => (await ask()).body);
  });
  expect(names).toEqual(names.map((_, i) => Array(4).fill(`user${i}`)));
});

test.concurrent('a connection that is signed in closes with its client', async (t) => {
  const { url, seen } = await proxied(t, signInOfConnections);
  const ask = clientOf(t, url);
  expect((await ask('Negotiate ticket:ann')).body).toBe('ann');
  ask.leave();
  await until(() => seen()[0].socket.destroyed, 2500);
  expect((await clientOf(t, url)()).status).toBe(401);
});

test.concurrent('a client whose node has gone is asked to sign in again by another', async (t) => {
  const { url, nodes } = await proxied(t, signInOfConnections, { count: 2 });
  const ask = clientOf(t, url);
  await ask('Negotiate ticket:ann');
  await nodes.find(({ requests }) => requests.length > 0).stop();
  expect((await ask()).status).toBe(401);
  expect((await ask('Negotiate ticket:ann')).body).toBe('ann');
});
