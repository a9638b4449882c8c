// What the examples have in place of a real application.

/** Keeps the processor busy, as ranking or rendering would. */
export function compute(ms) {
  const until = performance.now() + ms;
  while (performance.now() < until);
}

export function reply(response, status, body) {
  response.writeHead(status, { 'content-type': 'application/json' }).end(`${JSON.stringify(body)}\n`);
}

export function listen(server, port = process.env.PORT ?? 3000) {
  return new Promise((resolve) => {
    server.listen(Number(port), '127.0.0.1', () => {
      const url = `http://127.0.0.1:${server.address().port}`;
      console.log(`Listening on ${url}`);
      resolve(url);
    });
  });
}
