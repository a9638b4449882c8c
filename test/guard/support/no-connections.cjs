/** Preloaded into a process that should dial nobody. It stops each TCP connection before its look-up, and notes it. */
const { appendFileSync } = require('node:fs');
const { Socket } = require('node:net');

const connect = Reflect.get(Socket.prototype, 'connect');

Socket.prototype.connect = function (...args) {
  const [target] = args.flat();
  const isUnixSocket = typeof target === 'string' ? target.startsWith('/') : Boolean(target.path) && !target.port;
  const isAllowed = target.host !== undefined && target.host === process.env.ALLOWED_HOST;
  if (isUnixSocket || isAllowed) return connect.apply(this, args);
  appendFileSync(process.env.CONNECTIONS_FILE, `${target.host}:${target.port ?? target}\n`);
  return this.destroy(new Error('This process may make no TCP connection'));
};
