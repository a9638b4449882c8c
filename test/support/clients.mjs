/** The same request through each of a cluster's HTTP entry points. Each gives `{ status, headers, text }`. */
import { request } from 'node:http';
import { text } from 'node:stream/consumers';

export async function read(pending) {
  const response = await pending;
  return { status: response.status, headers: Object.fromEntries(response.headers), text: await response.text() };
}

/** Resolves with the response to a `node:http` request. */
export function responseTo(outgoing) {
  return new Promise((resolve, reject) => outgoing.on('response', resolve).on('error', reject));
}

export async function readFrom(outgoing) {
  const response = await responseTo(outgoing);
  return { status: response.statusCode, headers: response.headers, text: await text(response) };
}

export const CLIENTS = {
  fetch: (cluster, path, init) => read(cluster.fetch(path, init)),
  dispatcher: (cluster, path, init) => read(fetch(`http://orders${path}`, { ...init, dispatcher: cluster.dispatcher })),
  agent: (cluster, path, { body, ...options } = {}) =>
    readFrom(request({ host: 'orders', path, agent: cluster.agent, ...options }).end(body)),
};

export const ENTRY_POINTS = Object.keys(CLIENTS);

/** The status of a call, or the reason for its refusal, or the name of its error. */
export function resultOf(cluster, init, path = '/') {
  return CLIENTS.fetch(cluster, path, init).then(
    ({ status }) => status,
    (error) => error.reason ?? error.name,
  );
}
