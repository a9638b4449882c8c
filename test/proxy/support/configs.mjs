/** Config files that are read without touching the disk, and the pieces that tests of a running config share. */
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { request } from 'node:http';
import { request as requestOverTls } from 'node:https';
import { decode, FileError, readBytes } from '../../../src/config/files/read.js';
import { CONFIG_RULE } from '../../../src/proxy/config-rules.js';
import { optionsIn, parseConfig } from '../../../src/proxy/config-text.js';
import { planProxy } from '../../../src/proxy/plan.js';
import { readFrom } from '../../support/clients.mjs';
import { TestNode } from '../../support/nodes.mjs';

const DOC = readFileSync(new URL('../../../docs/reference/proxy-config.md', import.meta.url), 'utf8');

export const EXAMPLE = /^```yaml\n(.*?)^```/ms.exec(DOC)[1];

export function planOf(content) {
  const file = parseConfig('c.yaml', decode(Buffer.from(content)));
  return file.read(() => planProxy(CONFIG_RULE.read(optionsIn(file), []), readBytes));
}

export function mistakeIn(content) {
  try {
    planOf(content);
  } catch (error) {
    if (error instanceof FileError) return error.message;
    throw error;
  }
  throw new Error('The config was accepted');
}

const indented = (lines) => lines.replace(/^/gm, '    ');

/** In each of these, the given text starts on line 6. */
export const withListener = (lines) =>
  `clusters:\n  app: { nodes: '127.0.0.1:3000' }\nlisteners:\n  in:\n    cluster: app\n${indented(lines)}\n`;
export const withCluster = (lines) =>
  `listeners:\n  in: { cluster: app }\nclusters:\n  app:\n    nodes: 127.0.0.1:3000\n${indented(lines)}\n`;
export const withNodes = (nodes) => `listeners:\n  in:\n    cluster: app\nclusters:\n  app:\n    nodes: ${nodes}\n`;

export async function nodeFor({ onTestFinished }, handler, options) {
  const node = await new TestNode(handler, options).start();
  onTestFinished(() => node.stop());
  return node;
}

export const saying = (words) => (_, response) => response.end(words);

/** On a connection of its own, unless `agent` is set. */
export function begin(url, options) {
  return (url.startsWith('https:') ? requestOverTls : request)(url, { agent: false, ...options });
}

export const call = (url, options) => readFrom(begin(url, options).end());

export const statusAt = (url, options) =>
  call(url, options).then(
    ({ status }) => status,
    ({ code }) => code,
  );

/** Resolves once a download's first part has come. `whole` gives all of it. */
export async function startDownload(url) {
  const [response] = await once(begin(url).end(), 'response');
  return { whole: response.toArray().then((chunks) => chunks.join('')) };
}
