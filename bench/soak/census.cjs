// Counts what is alive in this process. Bytes alone would hide a few small objects for each address.
const { mkdtempSync, readFileSync, rmSync } = require('node:fs');
const { Session } = require('node:inspector');
const { Socket, Server } = require('node:net');
const { tmpdir } = require('node:os');
const path = require('node:path');
const { getSystemErrorName } = require('node:util');
const { isMap, isProxy, isSet } = require('node:util/types');
const { writeHeapSnapshot } = require('node:v8');

// Node builds its map of system errors at the first one, which may come between the two counts.
getSystemErrorName(-2);

/**
 * Histories, the engine's caches, and Node's 1,000 spare parsers and 250 timings of `fetch` are made of these, and fill
 * up to their bounds. The heap's size covers all but the histories.
 */
const UNCOUNTED = new Set([
  'Object',
  'Array',
  'Function',
  'AsyncFunction',
  'RegExp',
  'HTTPParser',
  'PerformanceResourceTiming',
  '',
]);

function liveObjects() {
  const session = new Session();
  const post = (method, parameters) => {
    let reply;
    session.post(method, parameters, (error, result) => (reply = { error, result }));
    if (reply.error) throw reply.error;
    return reply.result;
  };
  session.connect();
  const prototypeObjectId = post('Runtime.evaluate', { expression: 'Object.prototype' }).result.objectId;
  const { objectId } = post('Runtime.queryObjects', { prototypeObjectId }).objects;
  post('Runtime.callFunctionOn', { objectId, functionDeclaration: 'function () { globalThis.found = this; }' });
  session.disconnect();
  const { found } = globalThis;
  delete globalThis.found;
  return found;
}

function countObjects() {
  const counts = { sockets: 0, timers: 0, entries: 0, classes: {} };
  for (const object of liveObjects()) {
    if (isProxy(object) || Object.hasOwn(object, 'constructor')) continue;
    const name = Object.getOwnPropertyDescriptor(Object.getPrototypeOf(object), 'constructor')?.value?.name ?? '';
    if (!UNCOUNTED.has(name)) counts.classes[name] = (counts.classes[name] ?? 0) + 1;
    if (isMap(object) || isSet(object)) counts.entries += object.size;
    if ((object instanceof Socket && !object.destroyed) || (object instanceof Server && object.listening))
      counts.sockets++;
    // Node has no public list of the timers that are unref'd.
    if (name === 'Timeout' && object._destroyed === false) counts.timers++;
  }
  return counts;
}

/** The fields that hold a part's changes and its traffic. Each fills up to a bound of its own, over many minutes. */
const HISTORIES = new Set(['#changes', 'samples']);

/**
 * Less the histories, and less compiled code and its bookkeeping, which grow by megabytes as rare paths get hot. Most of the
 * bookkeeping shares a space with the program's data, so only a snapshot tells them apart.
 */
function dataBytesIn({ snapshot: { meta }, nodes, edges, strings }) {
  const [type, name, size, edgeCount] = ['type', 'name', 'self_size', 'edge_count'].map((field) =>
    meta.node_fields.indexOf(field),
  );
  const [edgeType, edgeName, to] = ['type', 'name_or_index', 'to_node'].map((field) => meta.edge_fields.indexOf(field));
  const [nodeWidth, edgeWidth] = [meta.node_fields.length, meta.edge_fields.length];
  const firstEdges = [0];
  for (let at = 0; at < nodes.length; at += nodeWidth)
    firstEdges.push(firstEdges.at(-1) + edgeWidth * nodes[at + edgeCount]);
  let bytes = 0;
  const reached = new Set([0]);
  for (const at of reached) {
    const isCompilers =
      meta.node_types[type][nodes[at + type]] === 'code' || strings[nodes[at + name]] === 'system / WeakArrayList';
    if (!isCompilers) bytes += nodes[at + size];
    for (let edge = firstEdges[at / nodeWidth]; edge < firstEdges[at / nodeWidth + 1]; edge += edgeWidth) {
      const kind = meta.edge_types[edgeType][edges[edge + edgeType]];
      if (kind !== 'property' || !HISTORIES.has(strings[edges[edge + edgeName]])) reached.add(edges[edge + to]);
    }
  }
  return bytes;
}

function dataBytes() {
  const folder = mkdtempSync(path.join(tmpdir(), 'weirgate-census-'));
  const heap = JSON.parse(readFileSync(writeHeapSnapshot(path.join(folder, 'heap')), 'utf8'));
  rmSync(folder, { recursive: true });
  return dataBytesIn(heap);
}

exports.takeCensus = () => ({ ...countObjects(), heapBytes: dataBytes() });
