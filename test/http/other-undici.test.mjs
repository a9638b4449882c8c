import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { describe, expect } from 'vitest';
import { answer, refuse, sequence } from '../support/nodes.mjs';
import { it } from '../support/rig.mjs';

const MAJORS = { 6: () => import('undici-6'), 7: () => import('undici'), 8: () => import('undici-8') };
const canLoad = (major) => major !== '8' || Number.parseInt(process.versions.node) >= 22;

async function echoForm(request, response) {
  const form = await new Response(Readable.toWeb(request), { headers: request.headers }).formData();
  response.end(JSON.stringify([form.getAll('note'), form.get('file').name, await form.get('file').text()]));
}

describe.concurrent.for(Object.keys(MAJORS).filter(canLoad))('undici %s', (major) => {
  it.for([
    ['request', 'its own'],
    ['request', "Node's"],
    ['fetch', 'its own'],
  ])('sends with %s %s form, again after a refusal', async ([method, whose], { rig }) => {
    const undici = await MAJORS[major]();
    const { dispatcher } = rig.cluster(await rig.node(sequence(refuse('overloaded'), echoForm)));
    const body = whose === 'its own' ? new undici.FormData() : new FormData();
    body.append('note', 'é');
    body.append('note', 'b');
    body.append('file', new Blob(['bytes']), 'a.txt');
    const response = await undici[method]('http://orders/', { method: 'POST', body, dispatcher });
    expect(JSON.parse(await text(response.body))).toEqual([['é', 'b'], 'a.txt', 'bytes']);
  });

  it("reads an answer's headers and follows a redirect with fetch", async ({ rig }) => {
    const { fetch } = await MAJORS[major]();
    const node = await rig.node(
      sequence(answer(302, { location: '/b' }), answer(200, { 'set-cookie': ['a=1', 'b=2'] })),
    );
    const response = await fetch('http://orders/a', { dispatcher: rig.cluster(node).dispatcher });
    expect([response.url, response.headers.getSetCookie(), await response.text()]).toEqual([
      'http://orders/b',
      ['a=1', 'b=2'],
      '200',
    ]);
  });
});
