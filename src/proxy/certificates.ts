/** TLS in a config, where a certificate or a key is a file's path or else the PEM text itself. */
import { createPrivateKey, X509Certificate } from 'node:crypto';
import { flag, OptionError, type OptionPath, type Rule, section, text } from '../config/options.js';
import { shown } from '../text/shown.js';
import { decode, UnreadableFileError } from '../config/files/read.js';
import { secureContextFor, type TlsOptions } from '../transport/http/client/options.js';

export interface TlsConfig {
  ca?: string;
  cert?: string;
  key?: string;
  pfx?: string;
  passphrase?: string;
  servername?: string;
  rejectUnauthorized?: boolean;
}

export type ReadFile = (path: string) => Buffer;

const PEM = text("a PEM file's path, or PEM text");
const PEM_START = '-----BEGIN ';
const MAX_PATH = 255;
/** How a key begins in base64, without its PEM lines or with them. */
const ENCODED_KEY = /^(M[A-I]|LS0t)[\w+/= -]{40,}$/;
const IDENTITY = { cert: PEM, key: PEM, pfx: text("a PKCS#12 file's path"), passphrase: text('text', /^/) };

export const SERVER_TLS_RULE: Rule<TlsConfig> = section({ ...IDENTITY, ca: PEM });

export const CLIENT_TLS_RULE: Rule<TlsConfig> = section<TlsConfig>({
  ...IDENTITY,
  ca: PEM,
  servername: text('a host name', /^[\w.-]+$/),
  rejectUnauthorized: flag,
});

export function loadTls({ ca, cert, key, pfx, ...rest }: TlsConfig, read: ReadFile): TlsOptions {
  const tls: TlsOptions = { ...rest };
  for (const [name, value] of Object.entries({ ca, cert, key }) as ['ca' | 'cert' | 'key', string | undefined][]) {
    if (value !== undefined) tls[name] = loadPem(value, read, ['tls', name]);
  }
  if (pfx !== undefined) tls.pfx = loadFile(pfx, read, ['tls', 'pfx']);
  // OpenSSL passes over what it cannot read here, and would then trust nobody without saying why.
  if (tls.ca !== undefined && !isCertificate(tls.ca as string))
    throw new OptionError(['tls', 'ca'], 'holds no certificate');
  if (areStrangers(tls)) throw new OptionError(['tls', 'key'], 'is not the key of the certificate in cert');
  return tls;
}

export function loadServerTls(config: TlsConfig, read: ReadFile): TlsOptions {
  const tls = loadTls(config, read);
  if ((tls.cert ?? tls.pfx) === undefined) throw new OptionError(['tls'], 'needs cert and key, or pfx');
  secureContextFor(tls, ['tls']);
  return tls;
}

function loadPem(value: string, read: ReadFile, path: OptionPath): string {
  const pem = value.includes(PEM_START) ? value : decode(loadFile(value, read, path));
  if (!pem.includes(PEM_START)) throw new OptionError(path, 'names a file that holds no PEM text');
  return pem;
}

function loadFile(value: string, read: ReadFile, path: OptionPath): Buffer {
  // The error below would show it, and it may be a key in some other encoding.
  if (value.length > MAX_PATH || value.includes('\n') || ENCODED_KEY.test(value))
    throw new OptionError(path, 'is neither PEM text nor a path');
  try {
    return read(value);
  } catch (error) {
    if (!(error instanceof UnreadableFileError)) throw error;
    const problem = `must name a file, from the config's folder, but names ${shown(value)}, which ${error.reason}`;
    throw new OptionError(path, problem);
  }
}

/** OpenSSL accepts a key of another type than the certificate's, and then fails every handshake. */
function areStrangers({ cert, key, passphrase }: TlsOptions): boolean {
  try {
    return !new X509Certificate(cert as string).checkPrivateKey(createPrivateKey({ key: key as string, passphrase }));
  } catch {
    // One is missing or unreadable, and making the context says which.
    return false;
  }
}

function isCertificate(pem: string): boolean {
  try {
    return new X509Certificate(pem).raw.length > 0;
  } catch {
    return false;
  }
}
