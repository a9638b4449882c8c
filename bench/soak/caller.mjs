// Makes the calls. It tells the conductor of each and keeps nothing, since its own heap is measured.
import { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { startAdmin } from '../../dist/admin.js';
import { createCluster, RefusedError, TimeoutError } from '../../dist/index.js';
import { seededRandom } from '../../dist/sim/random.js';
import { now } from './clock.cjs';
import { commands, tell } from './probe.cjs';
import { bodyOf, CLUSTER_OPTIONS, piecesOf } from './terms.mjs';
import { waysOf } from './ways.mjs';

const TICK_MS = 20;
const CALLS_PER_TICK = 4;
const SMALL_BYTES = 300;
/** Past the size up to which an upload is read whole before it is sent. */
const STREAMED_BYTES = 90_000;

const { nodes, twins, admin, proxies, seed } = JSON.parse(process.argv[2]);
const random = seededRandom(seed, 1);
const cluster = createCluster({ name: 'fleet', nodes, ...CLUSTER_OPTIONS });
const overHttp2 = createCluster({ name: 'twins', nodes: twins, ...CLUSTER_OPTIONS });
const ways = Object.entries(waysOf(cluster, overHttp2, proxies));
// With a listener, each call also makes a record.
cluster.on('request', () => {});
await startAdmin({ fleet: cluster, twins: overHttp2 }, { listen: admin });

let started = 0;
let ticker;
const ended = [];

function drawCall() {
  const method = random() < 0.5 ? 'POST' : 'GET';
  const sizeOfBody = () => (random() < 0.15 ? STREAMED_BYTES : SMALL_BYTES);
  return {
    id: started++,
    way: ways[Math.floor(random() * ways.length)],
    // A proxy sends these to the nodes of HTTP/2.
    base: random() < 0.5 ? '/twins' : '',
    method,
    up: method === 'POST' ? sizeOfBody() : 0,
    down: sizeOfBody(),
    // Most come within the few milliseconds of a healthy call, and some while a call hangs.
    abortMs: random() < 0.1 ? 500 ** random() : undefined,
  };
}

async function makeCall({ id, way: [way, send], base, method, up, down, abortMs }) {
  const record = { id, way, method, startedAt: now() };
  const controller = abortMs === undefined ? undefined : new AbortController();
  const timer = controller && setTimeout(() => controller.abort(), abortMs);
  async function* slowly(body) {
    for (const piece of piecesOf(body)) {
      await sleep(3);
      // The time starts anew with each piece of an upload.
      if (record.headAt === undefined) record.uploadedAt = now();
      yield piece;
    }
  }
  const upload = () =>
    up === 0 ? undefined : up === SMALL_BYTES ? bodyOf(id, up) : Readable.from(slowly(bodyOf(id, up)));
  const path = `${base}/call?id=${id}&up=${up}&down=${down}${down === STREAMED_BYTES ? '&streamed' : ''}`;
  // By this, a call can be found in an access log.
  const headers = { 'x-request-id': id };
  const onSecondEnding = () => tell({ endedAgain: id });
  try {
    const answer = await send({ method, path, headers, upload, signal: controller?.signal, onSecondEnding });
    record.headAt = record.movedAt = now();
    const pieces = [];
    for await (const piece of answer.body) {
      pieces.push(piece);
      record.movedAt = now();
    }
    record.outcome = outcomeOfAnswer(answer, Buffer.concat(pieces).equals(bodyOf(id, down)));
  } catch (error) {
    record.outcome = controller?.signal.aborted ? 'aborted' : outcomeOfError(error, record.headAt !== undefined);
    record.error = error.message;
  }
  clearTimeout(timer);
  ended.push({ ...record, endedAt: now() });
}

function outcomeOfAnswer({ status, refusal }, isWhole) {
  if (status === 200) return isWhole ? 'success' : 'damaged';
  return refusal === undefined ? `status ${status}` : 'refused';
}

function outcomeOfError(error, hadHead) {
  if (hadHead) return 'broken body';
  return error instanceof RefusedError ? 'refused' : error instanceof TimeoutError ? 'timeout' : 'lost';
}

setInterval(() => ended.length > 0 && tell({ calls: ended.splice(0) }), 100);

Object.assign(commands, {
  start() {
    ticker = setInterval(() => {
      for (let call = 0; call < CALLS_PER_TICK; call++) void makeCall(drawCall());
    }, TICK_MS);
  },
  stop() {
    clearInterval(ticker);
    return started;
  },
});
tell({ ready: true });
