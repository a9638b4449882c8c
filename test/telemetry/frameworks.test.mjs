import { once } from 'node:events';
import { Controller, Get, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import express from 'express';
import Fastify from 'fastify';
import Koa from 'koa';
import { test } from 'vitest';
import { createCluster } from '../../src/index.js';
import { sparePort } from '../support/ports.mjs';

/** Each gives the server of an application whose one handler is `work`. */
const FRAMEWORKS = {
  express: (work) => express().set('env', 'test').get('/', work).listen(0, '127.0.0.1'),
  koa: (work) => Object.assign(new Koa().use(work), { silent: true }).listen(0, '127.0.0.1'),
  async fastify(work) {
    const app = Fastify().get('/', work);
    await app.listen({ host: '127.0.0.1', port: 0 });
    return app.server;
  },
  async nest(work) {
    class Home {
      index() {
        return work();
      }
    }
    const App = function () {};
    Get()(Home.prototype, 'index', Object.getOwnPropertyDescriptor(Home.prototype, 'index'));
    Controller()(Home);
    Module({ controllers: [Home] })(App);
    return (await NestFactory.create(App, { logger: false })).listen(0, '127.0.0.1');
  },
};

test.concurrent.for(Object.keys(FRAMEWORKS))(
  'a RefusedError that nothing catches is a 503 that names no node in %s',
  async (name, t) => {
    const address = `127.0.0.1:${await sparePort()}`;
    const cluster = createCluster({ nodes: [address] });
    const server = await FRAMEWORKS[name](() => cluster.fetch('/'));
    t.onTestFinished(() => Promise.all([cluster.close(), server.close().closeAllConnections()]));
    if (!server.listening) await once(server, 'listening');
    const response = await fetch(`http://127.0.0.1:${server.address().port}`);
    t.expect(response.status).toBe(503);
    // Its handler has run, so this must not pass for a guard's refusal.
    t.expect(response.headers.has('weirgate-refused')).toBe(false);
    t.expect(await response.text()).not.toContain(address);
  },
);
