/** HTTP/2 frame by frame, for what Node's own peers will not do, or cannot tell apart. */
import { connect, createServer } from 'node:net';
import { listening } from './peers.mjs';

export const [DATA, HEADERS, RST_STREAM, GOAWAY] = [0, 1, 3, 7];
const [SETTINGS, PING, ACK] = [4, 6, 1];
export const [END_STREAM, END_HEADERS] = [1, 4];
const PREFACE = Buffer.from('PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n');

export function frame(type, flags, id, payload = Buffer.alloc(0)) {
  const head = Buffer.alloc(9);
  head.writeUIntBE(payload.length, 0, 3);
  head.set([type, flags], 3);
  head.writeUInt32BE(id, 5);
  return Buffer.concat([head, payload]);
}

export const words = (...values) => Buffer.from(values.flatMap((value) => [24, 16, 8, 0].map((by) => value >>> by)));

/** As literals that are not indexed, each shorter than 127 bytes. */
export const block = (headers) =>
  Buffer.concat(
    Object.entries(headers).map(([name, value]) =>
      Buffer.from(`\0${String.fromCharCode(name.length)}${name}${String.fromCharCode(value.length)}${value}`),
    ),
  );

export const head = (id, headers, flags = END_STREAM) =>
  frame(
    HEADERS,
    END_HEADERS | flags,
    id,
    block({ ':method': 'GET', ':scheme': 'http', ':authority': 'a', ':path': '/', ...headers }),
  );

/** Acknowledges settings and pings, and shows `onFrame` every frame. */
function speak(socket, skippedBytes, onFrame) {
  let unread = Buffer.alloc(0);
  let at = skippedBytes;
  socket
    .on('error', () => {})
    .on('data', (chunk) => {
      unread = Buffer.concat([unread, chunk]);
      while (unread.length >= at + 9 && unread.length >= at + 9 + unread.readUIntBE(at, 3)) {
        const end = at + 9 + unread.readUIntBE(at, 3);
        const each = {
          type: unread[at + 3],
          flags: unread[at + 4],
          id: unread.readUInt32BE(at + 5),
          payload: unread.subarray(at + 9, end),
        };
        [unread, at] = [unread.subarray(end), 0];
        if (each.type === SETTINGS && each.flags !== ACK) socket.write(frame(SETTINGS, ACK, 0));
        if (each.type === PING && each.flags !== ACK) socket.write(frame(PING, ACK, 0, each.payload));
        onFrame(each, socket);
      }
    });
}

/** `frames` holds all that it has been sent. Its preface is for the test to write. */
export function rawClient({ onTestFinished }, { url }) {
  const socket = Object.assign(connect(Number(new URL(url).port), '127.0.0.1').setNoDelay(), { frames: [] });
  speak(socket, 0, (each) => socket.frames.push(each));
  onTestFinished(() => void socket.destroy());
  return socket;
}

export const OPENING = Buffer.concat([PREFACE, frame(SETTINGS, 0, 0)]);

/** It takes no heartbeat, since it cannot read a path. */
export async function rawNode(t, onFrame) {
  const frames = [];
  const server = createServer((socket) => {
    socket.write(frame(SETTINGS, 0, 0));
    speak(socket, PREFACE.length, (each) => (frames.push(each), onFrame(each, socket)));
  });
  return { ...(await listening(t, server)), frames };
}

export const hasEnded = (frames, id) =>
  frames.some((each) => each.id === id && each.type <= HEADERS && (each.flags & END_STREAM) !== 0);

export const resetOf = (frames, id) =>
  frames.find((each) => each.id === id && each.type === RST_STREAM)?.payload.readUInt32BE();
