/** The part of a kubeconfig that says where the API server is and who we are. */
import { existsSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { parseDocument } from 'yaml';
import { ipv4Mistake } from '../../config/ipv4.js';
import { shown } from '../../text/shown.js';
import { DataFile } from '../../config/files/data-file.js';
import type { DataKind } from '../../config/files/values.js';
import { readText } from '../../config/files/read.js';
import { impersonationHeaders } from './kubeconfig-impersonation.js';
import { type Credential, type Plugin, runPlugin } from './kubeconfig-plugin.js';
import type { Access } from '../registry-client.js';

export interface NamespacedAccess extends Access {
  /** The one to use if the target names none. */
  readonly namespace: string;
}

type Fields = Readonly<Partial<Record<string, string>>>;

/** One context, cluster or user, with the file from whose folder its paths start. */
interface Entry {
  readonly fields: Fields;
  readonly path: string;
}

const FLAGS = new Set(['insecure-skip-tls-verify', 'provideClusterInfo']);
/** The cluster's extension of this name is meant for the plugin. */
const PLUGIN_EXTENSION = 'client.authentication.k8s.io/exec';
const KUBECONFIG: DataKind = {
  noun: 'kubeconfig',
  needs: '"clusters" and "contexts"',
  isText: (keys) => !FLAGS.has(keys.at(-1)!),
};
/** A plugin's credential is asked for again this long before it expires, or this often if it gives no time. */
const RENEWAL_MS = 60_000;

export class Kubeconfig {
  readonly #paths: readonly string[];
  #context: unknown;
  #issued: { readonly entry: string; readonly credential: Credential; readonly renewAt: number } | undefined;

  constructor(paths: readonly string[], context: string | undefined) {
    this.#paths = paths;
    this.#context = context;
  }

  async access(): Promise<NamespacedAccess> {
    const present = this.#paths.filter((path) => existsSync(path));
    if (present.length === 0)
      throw new Error(`This is no pod, and there is no kubeconfig at ${this.#paths.join(' or ')}`);
    const files = present.map((path) => ({ path, data: dataIn(path) }));
    // As for kubectl, the first file that has a name decides.
    const find = (kind: string, name: unknown): Entry => {
      for (const { path, data } of files) {
        const found = named(data[`${kind}s`], name);
        if (found) return { fields: (found[kind] ?? {}) as Fields, path };
      }
      throw new Error(`The kubeconfig has no ${kind} named ${JSON.stringify(name ?? '')}`);
    };
    const name = this.#context ?? files.map(({ data }) => data['current-context']).find(Boolean);
    if (name === undefined) throw new Error('The kubeconfig has no current context. Name one with ?context=');
    const context = find('context', name).fields;
    // Otherwise `kubectl config use-context` would move a running program to another cluster.
    this.#context = name;
    const cluster = find('cluster', context['cluster']);
    const user = context['user'] ? find('user', context['user']) : { fields: {} as Fields, path: '' };
    const { server, 'tls-server-name': servername } = cluster.fields;
    const isUnchecked: unknown = cluster.fields['insecure-skip-tls-verify'];
    if (!server) throw new Error(`The kubeconfig's cluster "${context['cluster']}" has no server`);
    // Past the proxy, the same address may be another cluster's.
    if (cluster.fields['proxy-url'])
      throw new Error(`The kubeconfig's cluster "${context['cluster']}" has a proxy-url, which is not supported`);
    if (user.fields['auth-provider'] && !user.fields['exec'])
      throw new Error(`The kubeconfig's user "${context['user']}" has an auth-provider. Use an exec plugin instead`);

    const origin = originOf(server);
    const ca = pemOf(cluster, 'certificate-authority');
    const impersonation = impersonationHeaders(user.fields);
    const [own, cert] = [authorizationOf(user), pemOf(user, 'client-certificate')];
    // As for kubectl, a plugin is only for a user who has no other credentials.
    const issued: Credential =
      own || cert
        ? {}
        : await this.#credentialFrom(user, {
            server: origin,
            'tls-server-name': servername,
            'insecure-skip-tls-verify': isUnchecked,
            'certificate-authority-data': ca && Buffer.from(ca).toString('base64'),
            config: pluginConfigOf(cluster, context['cluster']),
          });
    const authorization = issued.token ? `Bearer ${issued.token}` : own;
    const tls = {
      ca,
      cert: issued.clientCertificateData ?? cert,
      key: issued.clientKeyData ?? pemOf(user, 'client-key'),
      ...(servername && { servername }),
      rejectUnauthorized: isUnchecked !== true,
    };
    const headers = { ...(authorization && { authorization }), ...impersonation };
    return { origins: [origin], tls, headers, namespace: context['namespace'] || 'default' };
  }

  /** For when the server has refused it. */
  forgetCredential(): void {
    this.#issued = undefined;
  }

  async #credentialFrom({ fields, path }: Entry, cluster: object): Promise<Credential> {
    const plugin = fields['exec'] as Plugin | undefined;
    if (plugin === undefined) return {};
    const entry = JSON.stringify([plugin, cluster]);
    if (this.#issued?.entry === entry && Date.now() < this.#issued.renewAt) return this.#issued.credential;
    const credential = await runPlugin(plugin, dirname(path), cluster);
    const renewAt = Date.parse(credential.expirationTimestamp ?? '') - RENEWAL_MS || Date.now() + RENEWAL_MS;
    this.#issued = { entry, credential, renewAt };
    return credential;
  }
}

/** Tools leave empty files behind, and kubectl passes over them. */
function dataIn(path: string): Record<string, unknown> {
  const text = readText(path);
  const isEmpty = text.split(/[\r\n]/).every((line) => /^\s*(#|$)/.test(line));
  return isEmpty ? {} : new DataFile(path, KUBECONFIG, text).read((data) => data as Record<string, unknown>);
}

/** With its path, since a gateway may serve several clusters. */
function originOf(server: string): string {
  const href = server.includes('://') ? server.trim() : `https://${server.trim()}`;
  if (!/^https?:/i.test(href) || !URL.canParse(href))
    throw new Error(`The kubeconfig's server ${shown(server)} is no URL`);
  const mistake = ipv4Mistake(href);
  if (mistake !== undefined) throw new Error(`The kubeconfig's server ${mistake}`);
  const { origin, pathname } = new URL(href);
  return origin + pathname.replace(/\/+$/, '');
}

function authorizationOf(user: Entry): string | undefined {
  const { username, password = '' } = user.fields;
  const token = fileOf(user, 'tokenFile')?.trim() ?? user.fields['token'];
  if (token) return `Bearer ${token}`;
  return username && `Basic ${Buffer.from(`${username}:${password}`).toString('base64')}`;
}

/** Read anew by YAML's own rules, since the plugin must get each value with the type that it was written in. */
function pluginConfigOf({ fields, path }: Entry, name: unknown): unknown {
  if (fields['extensions'] === undefined) return undefined;
  const { clusters } = parseDocument(readText(path), { merge: true }).toJS() as Record<string, unknown>;
  const { extensions } = (named(clusters, name)?.['cluster'] ?? {}) as Record<string, unknown>;
  return named(extensions, PLUGIN_EXTENSION)?.['extension'];
}

function named(list: unknown, name: unknown): Record<string, unknown> | null | undefined {
  return ([list ?? []].flat() as (Record<string, unknown> | null)[]).find((each) => each?.['name'] === name);
}

function fileOf({ fields, path }: Entry, key: string): string | undefined {
  return fields[key] ? readText(resolve(dirname(path), fields[key])) : undefined;
}

function pemOf(entry: Entry, key: string): string | undefined {
  const data = entry.fields[`${key}-data`];
  return data ? Buffer.from(data, 'base64').toString() : fileOf(entry, key);
}
