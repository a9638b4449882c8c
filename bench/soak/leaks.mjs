// Compares a process at rest with the same process at rest after the warm-up.

/** A heartbeat may be under way at either count, and code that first runs late leaves a few objects for good. */
const SPARE = { sockets: 1, timers: 2, instances: 6, entries: 6 };
/** For the engine's caches and Node's spare objects, which fill up to their bounds. */
const SPARE_HEAP_BYTES = 2 ** 19;

/** A route gets a `Backoff` for a node when it first avoids that node, and has had a detector for it all along. */
const spareOf = (name, { classes }) => (name === 'Backoff' ? (classes.OutlierDetector ?? 0) : 0) + SPARE.instances;

export const megabytes = (bytes) => (bytes / 2 ** 20).toFixed(1);

/** Each as the check that it fails, and what grew. */
export function leaksBetween(before, after) {
  const growth = (check, what, from, to, spare) => (to > from + spare ? [[check, `${what} ${from} -> ${to}`]] : []);
  return [
    ...growth('sockets', 'sockets', before.sockets, after.sockets, SPARE.sockets),
    ...growth('timers', 'timers', before.timers, after.timers, SPARE.timers),
    ...growth('objects', 'entries of maps and sets', before.entries, after.entries, SPARE.entries),
    ...Object.entries(after.classes).flatMap(([name, count]) =>
      growth('objects', `objects of class ${name}`, before.classes[name] ?? 0, count, spareOf(name, before)),
    ),
    ...growth('heap', 'bytes', before.heapBytes, after.heapBytes, SPARE_HEAP_BYTES),
  ];
}
