/** The options that only HTTP has. */
import { createSecureContext, type SecureContext } from 'node:tls';
import {
  flag,
  integer,
  milliseconds,
  OptionError,
  type OptionPath,
  rule,
  type Rule,
  type Rules,
  section,
  text,
} from '../../../config/options.js';

type Pem = string | Buffer;

export interface TlsOptions {
  /** The certificates to trust, as PEM. By default, those that Node trusts. */
  ca?: Pem | Pem[];
  /** The client's certificate chain, as PEM. Needs `key`. By default, none. */
  cert?: Pem | Pem[];
  /** The client's private key, as PEM. Needs `cert`. By default, none. */
  key?: Pem | Pem[];
  /** The client's certificate and key together, as PKCS#12. By default, none. */
  pfx?: Buffer;
  /** For an encrypted `key` or `pfx`. By default, none. */
  passphrase?: string;
  /** The name to ask for and to check in the certificate. By default, each node's own. */
  servername?: string;
  /** With `false`, any certificate is accepted. Default `true`. */
  rejectUnauthorized?: boolean;
}

export interface HttpOptions {
  /** How long a body may stand still, in either direction. At least 1 ms. Default 300,000. */
  bodyIdleMs?: number;
  /** How much of a streamed request body is kept for sending again. From 0 to 1 GiB. Default 1 MiB. */
  replayBytes?: number;
  /** With `false`, requests carry no `weirgate-` header, and so no refusal is believed. Default `true`. */
  sendHeaders?: boolean;
  /** With `false`, `https` nodes are spoken to in HTTP/1.1 even if they offer HTTP/2. Default `true`. */
  http2?: boolean;
  /** For `https` nodes. By default, each node's certificate is checked as Node checks it, and we show none. */
  tls?: TlsOptions;
  /** The URL of an HTTP or HTTPS proxy. Every connection is tunnelled through it with `CONNECT`. By default, none. */
  egressProxy?: string;
}

/** Errors about these never show the value. */
function secret<T>(allowed: string, accepts: (value: unknown) => boolean): Rule<T> {
  return rule(
    allowed,
    () => true,
    (value, path) => {
      if (!accepts(value)) throw new OptionError(path, `must be ${allowed}`);
      return value;
    },
  );
}

const isPem = (value: unknown): boolean =>
  (typeof value === 'string' || Buffer.isBuffer(value)) && value.includes('-----BEGIN ');

const pem = secret<Pem | Pem[]>("PEM text, or a list of such. Give the file's contents, not its path", (value) =>
  Array.isArray(value) ? value.length > 0 && value.every(isPem) : isPem(value),
);

export const HTTP_RULES: Rules<HttpOptions> = {
  bodyIdleMs: milliseconds(1),
  replayBytes: integer(0, 2 ** 30),
  sendHeaders: flag,
  http2: flag,
  tls: section<TlsOptions>({
    ca: pem,
    cert: pem,
    key: pem,
    pfx: secret('a Buffer', (value) => Buffer.isBuffer(value)),
    passphrase: secret('text', (value) => typeof value === 'string'),
    servername: text('a host name', /^[\w.-]+$/),
    rejectUnauthorized: flag,
  }),
  egressProxy: text('the URL of a proxy'),
};

/** Loads the certificates now, so that a bad one stops the program at its start and not at its first call. */
export function secureContextFor(tls: TlsOptions, path: OptionPath): SecureContext {
  if ((tls.cert === undefined) !== (tls.key === undefined))
    throw new OptionError(path, 'needs both cert and key, or neither');
  try {
    return createSecureContext(tls);
  } catch (error) {
    throw new OptionError(path, `cannot be used: ${(error as Error).message}`);
  }
}
