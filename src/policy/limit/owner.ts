/** What a limit needs to know of the side that it is on. */
export interface LimitOwner {
  /** A server does. A caller is one of many, and may need less than one call in flight. */
  readonly seesAllLoad: boolean;
  /** Whether this route's queue is losing callers. */
  isLosing(now: number): boolean;
  /** The limit has begun, or has been lifted. */
  onChange?(): void;
}
