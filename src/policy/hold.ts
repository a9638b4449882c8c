/** What an operator can say of a switch. `auto` leaves it to weirgate. */
export const HOLDS = ['off', 'on', 'auto'] as const;
export const BREAKER_HOLDS = ['open', 'closed', 'auto'] as const;
export const NODE_HOLDS = ['out', 'auto'] as const;

export type Hold = (typeof HOLDS)[number];
export type BreakerHold = (typeof BREAKER_HOLDS)[number];
export type NodeHold = (typeof NODE_HOLDS)[number];
