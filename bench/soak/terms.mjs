// What the soak's processes agree on.
export const TIMEOUT_MS = 1000;
export const BODY_IDLE_MS = 1000;
export const CLUSTER_OPTIONS = { timeoutMs: TIMEOUT_MS, bodyIdleMs: BODY_IDLE_MS };
export const DRAIN = { minNoticeMs: 300, maxNoticeMs: 1000, deadlineMs: 8000 };

/** Every body names its call throughout, so that one that is cut, doubled or another call's shows. */
export const bodyOf = (id, bytes) => Buffer.alloc(bytes, `${id},`);

export const piecesOf = (body) =>
  [0, 1, 2].map((third) => body.subarray((third * body.length) / 3, ((third + 1) * body.length) / 3));

/** Where a node serves HTTP/2. */
export const twinOf = (address) => address.replace(/^127\.77\./, '127.78.');
