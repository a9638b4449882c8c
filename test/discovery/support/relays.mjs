/** Relays on loopback, which stand between a caller and a registry so that a test can watch or delay what passes. */
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';

function gate() {
  let open;
  const promise = new Promise((done) => (open = done));
  return { promise, open };
}

/**
 * A TCP relay to `host:port`, for the length of the test. `sent` and `received` are all that has passed. `shorten` maps
 * words in a request to others of the same length, which makes the server keep a shorter time than it was asked to.
 */
export async function startRelay({ onTestFinished }, target, { shorten = {} } = {}) {
  const [host, port] = target.split(':');
  let answers;
  let requests;
  const relay = {
    sockets: new Set(),
    sent: '',
    received: '',
    /** Nothing reaches a client until the function that this returns is called. */
    holdAnswers: () => (answers = gate()).open,
    /** The same for the next request with these words in it. It then goes to whichever server has the port. */
    holdRequest: (words) => (requests = { words, ...gate() }).open,
  };
  const server = createServer((client) => {
    let upstream;
    let [up, down] = [Promise.resolve(), Promise.resolve()];
    const later = (step) => (down = down.then(() => answers?.promise).then(step));
    function dial() {
      const socket = connect({ host, port: Number(port) }).on('error', () => {});
      socket.on('data', (chunk) => later(() => ((relay.received += chunk.toString('latin1')), client.write(chunk))));
      return socket.on('close', () => socket === upstream && later(() => client.end()));
    }
    client.on('data', (chunk) => {
      relay.sent += chunk.toString('latin1');
      if (requests !== undefined && chunk.includes(requests.words)) {
        const { promise } = requests;
        requests = undefined;
        upstream = void upstream?.destroy();
        up = up.then(() => promise);
      }
      const text = Object.entries(shorten).reduce((all, [from, to]) => all.replace(from, to), chunk.toString('latin1'));
      up = up.then(() => (upstream ??= dial()).write(text, 'latin1'));
    });
    relay.sockets.add(client);
    client
      .on('error', () => {})
      .on('close', () => {
        relay.sockets.delete(client);
        up = up.then(() => upstream?.end());
      });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.close();
    for (const socket of relay.sockets) socket.destroy();
  });
  return Object.assign(relay, { host: `127.0.0.1:${server.address().port}` });
}

/** Passes DNS queries from one port to another, each once `whenUp` has resolved. `queries` holds them as text. */
export function dnsRelay(port, targetPort, whenUp) {
  const askers = new Map();
  let socket;
  const relay = {
    queries: [],
    async open() {
      const own = (socket = createSocket('udp4'));
      own.on('message', async (message, from) => {
        const id = message.readUInt16BE(0);
        if (from.port === targetPort) return own.send(message, askers.get(id), '127.0.0.1');
        askers.set(id, from.port);
        relay.queries.push(message.toString('latin1'));
        await whenUp();
        if (own === socket) own.send(message, targetPort, '127.0.0.1');
      });
      await once(own.bind(port, '127.0.0.1'), 'listening');
    },
    close: () => (socket = void socket?.close()),
  };
  return relay;
}
