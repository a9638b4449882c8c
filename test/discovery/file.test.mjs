import { mkdirSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { pathToFileURL } from 'node:url';
import { describe, test } from 'vitest';
import { pathOfFile } from '../../src/discovery/file.js';
import { readLocation } from '../../src/discovery/location.js';
import { folderWith } from '../proxy/support/process.mjs';
import { listenTo } from './support/listening.mjs';

function listenToFile(t, content) {
  const path = join(folderWith(t, { nodes: content }), 'nodes');
  return Object.assign(listenTo(t, pathToFileURL(path).href), { path });
}

describe.concurrent('a file of nodes', () => {
  test.for([
    ['lines with comments', '# orders\n\n[::1]:81 # first\n  b:2\t\n#c:3'],
    ['an IPv6 address first', '[::1]:81\nb:2'],
    ['what Notepad saves', '\uFEFF[::1]:81\r\nb:2\r\n'],
    ['what PowerShell saves', Buffer.from('\uFEFF[::1]:81\r\nb:2\r\n', 'utf16le')],
    ['big-endian UTF-16', Buffer.from('\uFEFF[::1]:81\nb:2', 'utf16le').swap16()],
    ['lines with a comment in the Windows code page', Buffer.from('[::1]:81 # Café\nb:2', 'latin1')],
    ['JSON', '\uFEFF [\r\n  "[::1]:81",\r\n  "http://b:2/"\r\n]'],
  ])('may be %s', async ([, content], t) => {
    const heard = listenToFile(t, content);
    await heard.toList(['[::1]:81', 'b:2']);
    t.expect(heard.problems).toEqual([]);
  });

  test.for([
    ['cut JSON', '["http://ann:s3cret@a:1", "b'],
    ['an object', '{"nodes": ["http://ann:s3cret@a:1"]}'],
    ['JSON under a comment', '// s3cret\n[\n"a:1"\n]'],
    ['binary', Buffer.from([1, 2, 0, 0, 3])],
    ['UTF-16 with no mark', Buffer.from('a:1', 'utf16le')],
    ['in the Windows code page', Buffer.from('http://ann:s3creté@a:1', 'latin1')],
    ['too large', 'a:1\n'.repeat(300_000)],
  ])('that is %s gives no list', async ([, content], t) => {
    const heard = listenToFile(t, content);
    const { message } = await heard.outage();
    t.expect(message).toContain(heard.path);
    t.expect(message).not.toContain('s3cret');
    t.expect(heard.lists).toEqual([]);
  });

  test('loses only its bad lines, and shows no password', async (t) => {
    const heard = listenToFile(t, 'a:1\nhttp://ann:12/s3cret@b\nc:3, d:4\n[::1:5\nredis://:s3cret@e\n');
    await heard.toList(['a:1']);
    t.expect(heard.problems).toHaveLength(4);
    t.expect(heard.problems.join()).not.toContain('s3cret');
  });

  test('is followed through the swapped link of a Kubernetes volume', async (t) => {
    const folder = folderWith(t);
    const publish = (version) => {
      mkdirSync(join(folder, `..${version}`));
      writeFileSync(join(folder, `..${version}`, 'nodes'), `a:${version}`);
      symlinkSync(`..${version}`, join(folder, '..next'));
      renameSync(join(folder, '..next'), join(folder, '..data'));
      rmSync(join(folder, `..${version - 1}`), { recursive: true, force: true });
    };
    publish(1);
    symlinkSync('..data/nodes', join(folder, 'nodes'));
    const heard = listenTo(t, `file://./${relative('.', folder)}/nodes`);
    await heard.toList(['a:1']);
    publish(2);
    await heard.toList(['a:2']);
    t.expect(heard.events).toEqual([]);
  });
});

describe('the spelling of a file', () => {
  const pathOf = (typed, isWindows) => pathOfFile(readLocation(typed, []), isWindows);

  test.for([
    ['file:///etc/my%20nodes.txt', '/etc/my nodes.txt'],
    ['FILE:///etc/my nodes #2.txt', '/etc/my nodes #2.txt'],
    ['file://localhost/etc/nodes', '/etc/nodes'],
    ['file:///run/orders@1/nodes', '/run/orders@1/nodes'],
    ['file://./nodes', './nodes'],
    ['file://../nodes', '../nodes'],
    ['file://my%20nodes.txt', 'my nodes.txt'],
  ])('%s is %s', ([typed, path], t) => t.expect(pathOf(typed, false)).toBe(path));

  test.for([
    ['file:///C:/My%20Files/nodes.txt', 'C:/My Files/nodes.txt'],
    ['file:///C:\\My Files\\nodes.txt', 'C:\\My Files\\nodes.txt'],
    ['file://C:/nodes.txt', 'C:/nodes.txt'],
    ['file://C:\\Users\\ann@shop\\nodes.txt', 'C:\\Users\\ann@shop\\nodes.txt'],
    ['file://.\\nodes.txt', '.\\nodes.txt'],
    ['file://./nodes.txt', './nodes.txt'],
    ['file://server/share/nodes.txt', '//server/share/nodes.txt'],
    ['file://\\\\server\\share\\nodes.txt', '\\\\server\\share\\nodes.txt'],
  ])('%s is %s on Windows', ([typed, path], t) => t.expect(pathOf(typed, true)).toBe(path));
});
