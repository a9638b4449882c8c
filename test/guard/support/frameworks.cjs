/** Each starts a server that reads a JSON body in its framework's usual way, and answers with `work(url, body)`. */
const http = require('node:http');

const readJson = (request, done) => {
  let text = '';
  request.on('data', (chunk) => (text += chunk)).on('end', () => done(text === '' ? undefined : JSON.parse(text)));
};
const hasBody = (method) => method === 'POST';

/** For a file whose tests share an event loop, which loading a framework would stall. */
exports.loadFrameworks = () =>
  ['express', 'fastify', 'koa', 'hono', '@hono/node-server'].forEach((name) => require(name));

exports.SERVERS = {
  'node:http'(work) {
    const server = http.createServer((request, response) => {
      const answer = async (body) => response.end(await work(request.url, body));
      if (hasBody(request.method)) readJson(request, answer);
      else void answer();
    });
    return server.listen(0, '127.0.0.1');
  },
  Express(work) {
    const express = require('express');
    const app = express().use(express.json());
    return app
      .use(async (request, response) => response.send(await work(request.url, request.body)))
      .listen(0, '127.0.0.1');
  },
  async Fastify(work) {
    const app = require('fastify')().all('*', async (request) => work(request.url, request.body));
    await app.listen({ port: 0, host: '127.0.0.1' });
    return app.server;
  },
  Koa(work) {
    const Koa = require('koa');
    const app = new Koa().use(async (context) => {
      const body = hasBody(context.method) ? await new Promise((done) => readJson(context.req, done)) : undefined;
      context.body = await work(context.url, body);
    });
    return app.listen(0, '127.0.0.1');
  },
  Hono(work) {
    const { Hono } = require('hono');
    const app = new Hono().all('*', async ({ req, env, text }) =>
      text(await work(env.incoming.url, hasBody(req.method) ? await req.json() : undefined)),
    );
    return require('@hono/node-server').serve({ fetch: app.fetch, port: 0, hostname: '127.0.0.1' });
  },
};
