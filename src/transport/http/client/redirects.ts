/**
 * A client that follows a redirect sends the next request through the cluster too, and the cluster sends everything to
 * its nodes. So a redirect within the cluster is rewritten to the path that a caller would use, and one that leaves it
 * is remembered: following it then fails, instead of asking our nodes for another host's path.
 */
import { unescape } from 'node:querystring';
import type { Control } from '../../../cluster/control.js';
import type { HttpAddress } from '../../../config/address.js';
import { indexOfHeader } from '../raw-headers.js';
import { TargetError } from './request.js';
import type { Head } from './receiver.js';
import type { DispatchOptions } from './undici.js';

const REDIRECTS = new Set([301, 302, 303, 307, 308]);
const NAMES_A_HOST = /^\s*([a-z]+:|[/\\]{2})/i;
const MAX_REMEMBERED = 1000;

export class Redirects {
  readonly #control: Control;
  readonly #foreign = new Set<string>();

  constructor(control: Control) {
    this.#control = control;
  }

  /** The path that a caller would use for this URL, if it lies under one of the nodes. */
  pathWithin(url: URL): string | undefined {
    const node = this.#control.nodeSet.nodes.find(({ address: { http } }) => http !== undefined && holds(http, url));
    return node && pathOn(node.address.http!, url);
  }

  noteResponse(head: Head, request: DispatchOptions, node: HttpAddress): void {
    const index = indexOfHeader(head.headers, 'location');
    if (index < 0) return;
    const location = head.headers[index + 1]!.replace(/[\x80-\xff]/g, percentEncoded);
    const requested = node.origin + node.basePath + request.path;
    if (!URL.canParse(location, requested)) return;
    const target = new URL(location, requested);
    const path = this.leadsTo(node, target) ? pathOn(node, target) : this.pathWithin(target);
    // Where it will not be followed through the cluster, it is enough to hide the node.
    if (
      !this.isFollowedHere(head.status) &&
      (path === undefined || (node.basePath === '' && !NAMES_A_HOST.test(location)))
    )
      return;
    const namesTheCluster = target.host === hostOf(request) && target.host !== new URL(node.origin).host;
    if (path === undefined && namesTheCluster) return;
    if (path === undefined) this.#remember(keyOf(target.host, target.pathname + target.search));
    // A path that starts with two slashes would be read as a host.
    const rewritten = path === undefined ? target.href : path.replace(/^\/\//, '/.//') + target.hash;
    head.headers = head.headers.with(index + 1, rewritten);
  }

  checkRequest(request: DispatchOptions): void {
    if (this.#foreign.size === 0 || !this.#foreign.has(keyOf(hostOf(request), String(request.path)))) return;
    throw new TargetError(
      `A node redirected to ${hostOf(request)}, outside the cluster's addresses. ` +
        `To follow it yourself, turn off the client's redirects (for fetch, redirect: 'manual')`,
    );
  }

  protected leadsTo(node: HttpAddress, target: URL): boolean {
    return holds(node, target);
  }

  protected isFollowedHere(status: number): boolean {
    return REDIRECTS.has(status);
  }

  #remember(key: string): void {
    this.#foreign.delete(key);
    this.#foreign.add(key);
    if (this.#foreign.size > MAX_REMEMBERED) this.#foreign.delete(this.#foreign.values().next().value!);
  }
}

function holds({ origin, basePath }: HttpAddress, url: URL): boolean {
  return origin === url.origin && `${url.pathname}/`.startsWith(`${basePath}/`);
}

function pathOn({ basePath }: HttpAddress, { pathname, search }: URL): string {
  return (pathname.slice(basePath.length) || '/') + search;
}

const percentEncoded = (byte: string): string => `%${byte.charCodeAt(0).toString(16).toUpperCase()}`;

/** Clients spell one URL in several ways: with or without the usual port, an empty query, or escapes. */
function keyOf(host: string, path: string): string {
  return host.replace(/:(80|443)$/, '') + unescape(path).replace(/\?$/, '');
}

function hostOf({ origin = '' }: DispatchOptions): string {
  return URL.canParse(String(origin)) ? new URL(origin).host : '';
}
