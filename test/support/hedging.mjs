import { inTurn, sleep } from './wait.mjs';

const LEARNING_CALLS = 200;
/** On a busy machine a hedge may be withheld, since the last answers looked like a queue. Its call is then let go. */
const PATIENCE_MS = 2000;

/**
 * Lets a cluster learn its latency, and then stalls first attempts until a hedge has answered for one. `setUp` is given
 * `handle(what, answer)` for its nodes, and returns the function that makes a call. `stalled` is the `what` of the loser.
 */
export async function resultOfHedging(setUp) {
  let isStalling = false;
  let held;
  const call = await setUp((what, answer) => {
    if (!isStalling) return answer();
    isStalling = false;
    held = { what, answer };
  });
  for (let tries = 0; tries < 20; tries++) {
    await inTurn(LEARNING_CALLS, call);
    // Hedges of those calls may still be on their way.
    await sleep(100);
    isStalling = true;
    const result = call();
    if (await Promise.race([result.then(() => true), sleep(PATIENCE_MS, false, { ref: false })]))
      return { result: await result, stalled: held.what };
    held.answer();
    await result;
  }
  throw new Error('No hedge answered for a stalled attempt');
}
