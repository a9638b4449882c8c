/** A `Location` on its way to a client of the proxy, which follows it by itself and may have come over TLS. */
import type { HttpAddress } from '../config/address.js';
import { Redirects } from '../transport/http/client/redirects.js';

export class RelayedRedirects extends Redirects {
  /** Told that its client speaks TLS, a plain node puts that scheme before its own host and port. */
  protected override leadsTo(node: HttpAddress, target: URL): boolean {
    const isBehindTls = target.port !== '' && node.origin === `http://${target.host}`;
    return super.leadsTo(node, isBehindTls ? new URL(target.href.replace('https', 'http')) : target);
  }

  protected override isFollowedHere(): boolean {
    return false;
  }
}
