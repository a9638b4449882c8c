/** A relay's start uses no promise, and its time is spent on a node. So it is neither waited for nor paced. */
import { Pacer } from '../guard/scheduler/pacer.js';

export class RelayPacer extends Pacer {
  /** With nothing to pace the starts, each slice would earn a longer one through the work that it causes. */
  override earnedBy(): number {
    return 0;
  }

  override awaitsPromises(): boolean {
    return false;
  }

  /** Whatever else fills the event loop would be charged to it. */
  override noteStart(): void {}
}
