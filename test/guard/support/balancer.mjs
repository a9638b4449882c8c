import { once } from 'node:events';
import net from 'node:net';

/** Hands each connection to the next of `targets`. Like kube-proxy, it checks nothing and never tries a second one. */
export async function startBalancer(test, targets) {
  let turn = 0;
  const server = net.createServer((client) => {
    const node = net.connect(targets[turn++ % targets.length]);
    client.on('error', () => node.destroy()).pipe(node);
    node.on('error', () => client.destroy()).pipe(client);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  test.onTestFinished(() => void server.close());
  return { host: '127.0.0.1', port: server.address().port };
}
