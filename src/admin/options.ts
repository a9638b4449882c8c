import { type Endpoint, ENDPOINT_RULE, formatEndpoint, isLoopback } from '../config/endpoint.js';
import {
  converted,
  either,
  integer,
  OptionError,
  type OptionPath,
  type Rule,
  section,
  text,
} from '../config/options.js';

export interface AdminOptions {
  /** A port, or `host:port`. Off loopback it needs a token. Default `127.0.0.1:9901`. */
  listen?: number | string;
  /** What each request must bring as a bearer token. 16 to 1000 characters, with no space. By default, `WEIRGATE_ADMIN_TOKEN`. */
  token?: string;
}

export interface AdminSettings {
  readonly endpoint: Endpoint;
  readonly token: string | undefined;
}

export const TOKEN_VARIABLE = 'WEIRGATE_ADMIN_TOKEN';
export const DEFAULT_ADMIN_PORT = 9901;

/** It never shows the value, as the usual error would. */
const TOKEN_RULE: Rule<string> = {
  ...text('a token of 16 to 1000 letters, digits and signs, with no space'),
  read(value, path) {
    const token = typeof value === 'string' ? value.trim() : '';
    if (/^[!-~]{16,1000}$/.test(token)) return token;
    throw new OptionError(path, `must be ${TOKEN_RULE.allowed}`);
  },
};

export function tokenInEnvironment(): string | undefined {
  const token = process.env[TOKEN_VARIABLE]?.trim();
  return token ? TOKEN_RULE.read(token, [TOKEN_VARIABLE]) : undefined;
}

export function adminSettings(endpoint: Endpoint, given: string | undefined, path: OptionPath): AdminSettings {
  const token = given ?? tokenInEnvironment();
  if (token !== undefined || isLoopback(endpoint.host)) return { endpoint, token };
  throw new OptionError(
    path,
    `must be on loopback unless it has a token, but is ${formatEndpoint(endpoint)}. Set ${TOKEN_VARIABLE}`,
  );
}

function optionsRule(listen: Rule<Endpoint>): Rule<AdminSettings> {
  return converted(section<{ listen?: Endpoint; token?: string }>({ listen, token: TOKEN_RULE }), (given, path) =>
    adminSettings(given.listen ?? ENDPOINT_RULE.read(String(DEFAULT_ADMIN_PORT), path), given.token, [
      ...path,
      'listen',
    ]),
  );
}

const PORT_RULE = converted(integer(0, 65_535), (port, path) => ENDPOINT_RULE.read(String(port), path));

export const ADMIN_OPTIONS = optionsRule(either(PORT_RULE, ENDPOINT_RULE));

/** In a config, where an address alone may stand for the options. */
export const ADMIN_RULE: Rule<AdminSettings> = either(
  converted(ENDPOINT_RULE, (endpoint, path) => adminSettings(endpoint, undefined, path)),
  optionsRule(ENDPOINT_RULE),
);
