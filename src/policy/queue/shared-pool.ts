/**
 * Routes whose latency shows a queue may share a pool, where each takes what the others leave. A limit on one would then
 * put the whole backlog on that one. So this says when a route gives way to another.
 */
import { rankOf } from '../criticality.js';
import type { Partition, Waiter } from './partition.js';

/** A route whose calls queue for less than this share of another's time does not share that route's pool. */
const SHARED_QUEUE_SHARE = 1 / 4;

/** Negative if the first has the better claim: by its criticality, or else as the lighter tenant's. */
export function compareClaims(a: Waiter, b: Waiter): number {
  return (
    rankOf(a.criticality) - rankOf(b.criticality) || (a.bill && b.bill ? a.bill.payer.burden - b.bill.payer.burden : 0)
  );
}

/**
 * While nobody is lost, equals keep the order in which they came, as they would in the pool's own queue. That serves a burst
 * in time wherever no weirgate would. `busy` has the routes in which somebody waits.
 */
export function isOutOfTurn<T extends Waiter>(
  item: T,
  own: Partition<T>,
  busy: Iterable<Partition<T>>,
  now: number,
): boolean {
  const ownMs = own.poolWaitMs;
  if (ownMs <= 0 || own.limit.running === 0 || own.overload.lost(now) > 0) return false;
  for (const other of busy) {
    if (other === own || !other.limit.isLimiting || other.overload.lost(now) > 0) continue;
    const otherMs = other.limit.queuedMs;
    if (ownMs < SHARED_QUEUE_SHARE * otherMs || otherMs < SHARED_QUEUE_SHARE * ownMs) continue;
    const rival = other.firstLine.oldest!.item;
    if (compareClaims(item, rival) !== 0 || item.arrivedAt <= rival.arrivedAt) continue;
    // One that has less time left need not wait for it.
    if (own.lastChanceAt(item, now) > other.lastChanceAt(rival, now)) return true;
  }
  return false;
}

/**
 * A route waits while another holds back a call that is more critical or a lighter tenant's. It also waits while the other
 * loses callers and gets a smaller share of its calls in, unless those are a heavy tenant's and its own are not.
 */
export function isOutranked<T extends Waiter>(
  item: T,
  own: Partition<T>,
  busy: Iterable<Partition<T>>,
  now: number,
): boolean {
  const { queuedMs, running } = own.limit;
  if (queuedMs === 0) return false;
  for (const other of busy) {
    if (other === own || queuedMs < SHARED_QUEUE_SHARE * other.limit.queuedMs) continue;
    const rival = other.next(now, true)!;
    if (compareClaims(item, rival) > 0 && running > 0 && !other.limit.hasRoom(now)) return true;
    const isEqual = item.criticality === rival.criticality && !(item.bill?.payer.isLight && !rival.bill?.payer.isLight);
    if (isEqual && other.overload.lost(now) > 0 && own.overload.faresBetterThan(other.overload)) return true;
  }
  return false;
}
