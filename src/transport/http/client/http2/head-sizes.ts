/**
 * How large a head a node is known to take. nginx answers one that is too large by ending the connection, with all that it
 * carries. So a head that is larger than any before gets a connection to itself.
 */
import type { WireRequest } from '../transfer.js';

export class HeadSizes {
  // What servers take by default.
  #field = 4000;
  #bytes = 8000;
  #fields = 100;

  /** Gives nothing for a head that is known to fit, and else what to call if the node answers it. */
  trial({ path, headers }: WireRequest): (() => void) | undefined {
    const fields = headers.length / 2;
    let field = path.length;
    let bytes = field;
    for (let i = 0; i < headers.length; i += 2) {
      const length = headers[i]!.length + headers[i + 1]!.length;
      bytes += length;
      if (length > field) field = length;
    }
    if (field <= this.#field && bytes <= this.#bytes && fields <= this.#fields) return undefined;
    return () => {
      this.#field = Math.max(this.#field, field);
      this.#bytes = Math.max(this.#bytes, bytes);
      this.#fields = Math.max(this.#fields, fields);
    };
  }
}
