/** A guarded server with an admin endpoint. Run by itself, it is the primary of four such workers. */
const cluster = require('node:cluster');
const { createServer } = require('node:http');
const { startAdmin } = require('../../../dist/admin.js');
const { createBreaker, createGuard } = require('../../../dist/index.js');

if (cluster.isPrimary) {
  for (let i = 0; i < 4; i++) cluster.fork();
  process.stdin.on('data', () => cluster.fork()).on('end', () => process.exit());
} else {
  // Its siblings are there.
  process.env.ALLOWED_HOST = '127.0.0.1';
  const server = createServer((request, response) => {
    if (request.url === '/open') bank.hold('open');
    response.end(JSON.stringify({ pid: process.pid, hasRanking: ranking.enabled }));
  });
  const shop = createGuard(server);
  const ranking = shop.feature('ranking');
  const bank = createBreaker();
  server.listen(0, '127.0.0.1', async () => {
    // Workers that ask for the same address share it, so this one differs from the server's.
    const admin = await startAdmin({ shop, bank }, { listen: Number(process.env.ADMIN_PORT) });
    console.log(`Listening on http://127.0.0.1:${server.address().port},${admin.url},${process.pid}`);
  });
}
