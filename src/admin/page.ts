/** The dashboard's files. They hold no data, so they need no token. */
import type { ServerResponse } from 'node:http';

export const PAGE_FILES: ReadonlyMap<string, { readonly file: string; readonly type: string }> = new Map([
  ['/', { file: 'index.html', type: 'text/html' }],
  ['/dashboard.js', { file: 'dashboard.js', type: 'text/javascript' }],
  ['/dashboard.css', { file: 'dashboard.css', type: 'text/css' }],
]);

/** The page can load nothing from elsewhere, and no other page can frame it to borrow a click. */
const POLICY =
  "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; " +
  "base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

export function sendPageFile(response: ServerResponse, path: string): void {
  const { file, type } = PAGE_FILES.get(path)!;
  // The build puts them into a module, so that a bundler takes them along. Few processes ever load it.
  const content = (require('#dashboard') as Readonly<Record<string, string>>)[file];
  response.writeHead(200, { 'content-type': `${type}; charset=utf-8`, 'content-security-policy': POLICY }).end(content);
}
