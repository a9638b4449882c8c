/**
 * NTLM and Negotiate sign in a connection, not a request (RFC 4559, section 6). So a connection that has carried their
 * credentials never goes back to its pool. It is kept for the one who may go on with it, or closed.
 */
import type { Duplex } from 'node:stream';
import type { Node } from '../../../cluster/nodes/node.js';
import type { Connection } from './http1/connection.js';
import { headerValues } from '../raw-headers.js';
import type { Head } from './receiver.js';

const CONNECTION_SCHEME = /,\s*(ntlm|negotiate|nego2|kerberos)\b/i;
/** NTLM's first message, in base64. It needs no challenge. */
const OPENING = /\sTlRMTVNTUAAB/;
const CHALLENGE = /(^|,)\s*(ntlm|negotiate|nego2|kerberos) +[\w+/]/i;

export class SignIn {
  /** Set where it is no client's own, and so only carries a challenge to the request that answers it. */
  readonly #onChallenge: ((signIn: SignIn) => void) | undefined;
  #kept: { readonly node: Node; readonly connection: Connection } | undefined;

  constructor(onChallenge?: (signIn: SignIn) => void) {
    this.#onChallenge = onChallenge;
  }

  get node(): Node | undefined {
    return this.#kept?.connection.isOpen === true ? this.#kept.node : undefined;
  }

  take(node: Node): Connection | undefined {
    const connection = this.node === node ? this.#kept!.connection : undefined;
    if (connection === undefined || connection.isBusy) return undefined;
    this.#kept = undefined;
    connection.isBusy = true;
    return connection;
  }

  /** Returns whether it keeps the connection that this answer came on. */
  keeps(node: Node, connection: Connection, { status, headers }: Head): boolean {
    const isChallenge = status === 401 && CHALLENGE.test(headerValues(headers, 'www-authenticate').join());
    if (this.#onChallenge !== undefined && !isChallenge) return false;
    this.close();
    this.#onChallenge?.(this);
    this.#kept = { node, connection };
    return true;
  }

  close(): void {
    this.#kept?.connection.retire();
    this.#kept = undefined;
  }
}

export class SignIns {
  readonly #owned = new WeakMap<Duplex, SignIn>();
  /** Callers in this process cannot be told apart, so their connections close once they are signed in. */
  #challenged: SignIn | undefined;

  /** `client` is the connection that the request came on, where it has one. */
  for(authorization: string | undefined, client: Duplex | undefined): SignIn | undefined {
    const known = client && this.#owned.get(client);
    if (known?.node !== undefined) return known;
    if (authorization === undefined || !CONNECTION_SCHEME.test(authorization)) return undefined;
    if (client !== undefined) return known ?? this.#open(client);
    const challenged = OPENING.test(authorization) ? undefined : this.#challenged;
    return challenged ?? new SignIn((signIn) => (this.#challenged = signIn));
  }

  #open(client: Duplex): SignIn {
    const signIn = new SignIn();
    this.#owned.set(client, signIn);
    client.once('close', () => signIn.close());
    return signIn;
  }
}
