/** What each system can do for us. */

/** Where a cluster gets its nodes from. */
export interface NodeSource {
  /** Names it in events. It should hold no secret. */
  readonly name?: string;
  /**
   * Calls `update` with the whole list, at first and after each change, until `signal` aborts. If its promise rejects,
   * it is called again with back-off. If it resolves, it is called again after about a second, which is enough to poll.
   */
  watch(watcher: {
    readonly update: (addresses: readonly string[]) => void;
    readonly signal: AbortSignal;
  }): PromiseLike<unknown>;
}

export interface Detail {
  readonly address: string;
  /** The lowest comes first, and the others are backups. */
  readonly priority?: number;
  readonly weight?: number | undefined;
  readonly zone?: string | undefined;
  /** The registry named it earlier, and has neither repeated that nor taken it back. */
  readonly isStale?: boolean;
}

/** A source of ours, whose registry may know more than the addresses. Every `NodeSource` is one too. */
export interface DetailedSource {
  readonly name?: string;
  watch(
    watcher: Parameters<NodeSource['watch']>[0] & {
      /** In place of `update`. `existing` has the address of every node that still exists, listed or not. */
      readonly updateInDetail: (details: readonly Detail[], existing?: readonly string[]) => void;
    },
  ): PromiseLike<unknown>;
}

/** Where a server listens. */
export interface Served {
  readonly host: string;
  readonly port: number;
  readonly scheme: 'http' | 'https' | 'h2c';
}

/** One entry for one process, which lapses unless it is renewed. */
export interface Registrar {
  readonly name: string;
  register(served: Served, signal: AbortSignal): Promise<void>;
  /** Resolves to `false` if the entry has been lost. */
  renew(signal: AbortSignal): Promise<boolean>;
  withdraw(): Promise<void>;
}

export const LEASE_MS = 10_000;

/** Text under keys. A write touches one key alone, so writers cannot undo each other. */
export interface Store {
  readonly name: string;
  watch(update: (entries: ReadonlyMap<string, string>) => void, signal: AbortSignal): Promise<void>;
  /** `undefined` removes the key. */
  write(key: string, text: string | undefined): Promise<void>;
}
