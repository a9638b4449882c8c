// Preloaded into each process of the soak, to report from inside it.
const { takeCensus } = require('./census.cjs');
const { now } = require('./clock.cjs');

const TICK_MS = 50;
const MIN_STALL_MS = 10;

// The callback swallows the error of a channel that has just closed.
const tell = (message) => process.send(message, () => {});

const commands = { census: takeCensus };
process.on('message', async ({ command, argument, question }) =>
  tell({ question, answer: await commands[command](argument) }),
);

const leave = () => process.kill(process.pid, 'SIGKILL');
process.on('disconnect', leave);
if (!process.connected) leave();

function reading() {
  const { user, system } = process.cpuUsage();
  return { at: now(), cpuMs: (user + system) / 1000 };
}

let last = reading();
setInterval(() => {
  const next = reading();
  // Time that the process spent computing is its own doing, and excuses nothing.
  const ms = next.at - last.at - Math.max(TICK_MS, next.cpuMs - last.cpuMs);
  if (ms >= MIN_STALL_MS) tell({ stall: { from: last.at, to: next.at, ms } });
  last = next;
}, TICK_MS).unref();

module.exports = { commands, tell };
