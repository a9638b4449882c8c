import { fileURLToPath } from 'node:url';
import { run } from '../../guard/support/processes.mjs';
import { sleep } from '../../support/wait.mjs';

export const EXAMPLES = new URL('../../../examples/', import.meta.url);
const HOST = fileURLToPath(new URL('host.mjs', import.meta.url));

/** Runs a module that exports its guard and features, in a process of its own, until the test ends. */
export async function start(test, file, env) {
  const module = new URL(file, EXAMPLES).href;
  const program = run(test, process.execPath, [HOST, module], { PORT: '0', REDIS_URL: '', ...env });
  const url = await program.said('Listening on');
  let commands = 0;
  return Object.assign(program, {
    url,
    ask: (path, method) => ask(url + path, method),
    /** What follows `start` on each line that begins with it. */
    after: (start) => program.lines.filter((line) => line.startsWith(start)).map((line) => line.slice(start.length)),
    async hold(feature, hold) {
      const id = ++commands;
      program.child.stdin.write(`${JSON.stringify({ id, feature, hold })}\n`);
      await program.said(`Held ${id}.`);
    },
  });
}

export async function ask(url, method = 'GET') {
  const answer = await fetch(url, { method });
  const { status, headers } = answer;
  const refused = headers.get('weirgate-refused');
  const text = await answer.text();
  return { status, headers, refused, state: headers.get('weirgate-state'), body: refused ? text : JSON.parse(text) };
}

/** Sends about 150 requests a second, without waiting for answers, until one that came satisfies `isEnough`. */
export async function flood(url, isEnough) {
  const pending = [];
  let isOver = false;
  for (const giveUpAt = performance.now() + 20_000; !isOver; await sleep(20)) {
    if (performance.now() > giveUpAt) throw new Error(`Never came true: ${String(isEnough)}`);
    for (let each = 0; each < 3; each++) {
      const answer = ask(url).catch((error) => ({ error }));
      pending.push(answer);
      void answer.then((came) => (isOver ||= isEnough(came)));
    }
  }
  return Promise.all(pending);
}
