/** Clients that we did not write, through the proxy. */
import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, test } from 'vitest';
import * as echo from '../grpc/support/echo.mjs';
import { run } from '../guard/support/processes.mjs';
import { proxyTo } from '../proxy/support/in-process.mjs';
import { folderWith } from '../proxy/support/process.mjs';
import { makeCertificates } from '../support/certificates.mjs';
import { hasProgram } from '../support/programs.mjs';
import { echo as echoBody, startNode } from './support/peers.mjs';

const HAS_CURL = hasProgram('curl', '`apt-get install curl`');
const HAS_NGHTTP = hasProgram('h2load', '`apt-get install nghttp2-client`');
const HAS_GRPCURL = hasProgram('grpcurl', '`micromamba create -p DIR -c conda-forge grpcurl`, with DIR/bin on PATH');

async function outputOf(t, program, args) {
  const client = run(t, program, args);
  t.expect(await client.exited, client.stderr).toBe(0);
  return client.lines.join('\n');
}

const echoing = async (t, listener) => proxyTo(t, (await startNode(t, echoBody)).url, { listener });

describe.skipIf(!HAS_CURL).concurrent('curl', () => {
  const ASK = ['-sS', '--noproxy', '*', '-d', 'hello', '-w', ' %{http_version}'];

  test('speaks HTTP/2 with prior knowledge, and stays with HTTP/1.1 if it only offers an upgrade', async (t) => {
    const { url } = await echoing(t);
    t.expect(await outputOf(t, 'curl', [...ASK, '--http2-prior-knowledge', url])).toBe('hello 2');
    t.expect(await outputOf(t, 'curl', [...ASK, '--http2', url])).toBe('hello 1.1');
  });

  test('chooses HTTP/2 under TLS', async (t) => {
    const { ca, server } = await makeCertificates();
    const { url } = await echoing(t, { tls: server });
    const authority = join(folderWith(t, { 'ca.pem': ca }), 'ca.pem');
    t.expect(await outputOf(t, 'curl', [...ASK, '--cacert', authority, url])).toBe('hello 2');
  });

  test('fails on an answer that is cut', async (t) => {
    const node = await startNode(t, (stream) => stream.write('part', () => stream.destroy()));
    const { url } = await proxyTo(t, node.url);
    t.expect(await run(t, 'curl', [...ASK, '--http2-prior-knowledge', url]).exited).toBe(92);
  });
});

describe.skipIf(!HAS_NGHTTP).concurrent('of nghttp2', () => {
  test('nghttp uploads with small windows, padding and continuations', async (t) => {
    const path = join(folderWith(t), 'body');
    writeFileSync(path, 'x'.repeat(300_000));
    const { url } = await echoing(t, { maxHeaderBytes: 65_536 });
    t.expect(
      await outputOf(t, 'nghttp', ['-d', path, '-w', '10', '--padding', '100', '--continuation', url]),
    ).toHaveLength(300_000);
  });

  test('h2load has all of its requests served', async (t) => {
    const { url } = await echoing(t);
    t.expect(await outputOf(t, 'h2load', ['-n', '2000', '-c', '4', '-m', '50', url])).toContain(
      'status codes: 2000 2xx',
    );
  });
});

test.skipIf(!HAS_GRPCURL)('grpcurl makes all four kinds of call', async (t) => {
  const { url } = await proxyTo(t, `h2c://${(await echo.startNode(t, {}, { guard: false })).address}`);
  const textsOf = async (method, body) => {
    const args = [
      '-plaintext',
      '-import-path',
      dirname(echo.PROTO),
      '-proto',
      'echo.proto',
      '-d',
      body,
      new URL(url).host,
    ];
    return (await outputOf(t, 'grpcurl', [...args, `test.Echo/${method}`])).match(/(?<="text": ")\w+/g);
  };
  const [one, two] = ['{"text": "ab"}', '{"text": "a"} {"text": "b"}'];
  t.expect([await textsOf('Unary', one), await textsOf('Upload', two)]).toEqual([['ab'], ['ab']]);
  t.expect([await textsOf('Download', one), await textsOf('Chat', two)]).toEqual([
    ['a', 'b'],
    ['a', 'b'],
  ]);
});
