import { describe, expect, it } from 'vitest';
import { decodePath, isAmbiguous, matcherOf, ROUTES_RULE } from '../../src/core/routes.js';

const matches = (routes, request) => {
  const [method, path] = request.split(' ');
  return matcherOf(routes)({ method, path: decodePath(path) });
};

describe('route patterns', () => {
  it.for([
    ['/refunds', ['GET /refunds', 'POST /Refunds/'], ['GET /refunds/7', 'GET /refundsx', 'GET /a/refunds']],
    ['/admin/*', ['GET /admin', 'GET /admin/', 'PUT /admin/a/b'], ['GET /administer', 'GET /']],
    ['post /orders', ['POST /orders'], ['GET /orders']],
    ['GET /orders', ['GET /orders', 'HEAD /orders'], ['POST /orders']],
    ['/orders/:id/pay', ['POST /orders/7/pay', 'POST /orders/a%2Fb/pay'], ['POST /orders/pay', 'POST /orders/7/8/pay']],
    ['/a/*/c', ['GET /a/b/c'], ['GET /a/b/b/c']],
    ['DELETE *', ['DELETE /', 'DELETE /a/b'], ['GET /a']],
    ['/', ['GET /'], ['GET /a']],
    ['/a.b(c)+', ['GET /a.b(c)+'], ['GET /axbcc']],
    ['/café', ['GET /caf%C3%A9'], ['GET /cafe']],
    ['/caf%C3%A9', ['GET /caf%c3%a9'], ['GET /cafe']],
  ])('%s covers what it names and no more', ([pattern, covered, others]) => {
    expect(covered.concat(others).filter((request) => matches(pattern, request))).toEqual(covered);
  });

  it('covers what any route in a list covers', () => {
    expect(['GET /a', 'GET /b', 'PUT /b'].filter((each) => matches(['/a', 'PUT /b'], each))).toEqual([
      'GET /a',
      'PUT /b',
    ]);
  });

  it.for([
    '/%72efunds/7',
    '/%72efunds/%zz',
    '/%72efunds/%ff',
    '//refunds//7',
    '/./refunds/7',
    '/a/../refunds/7',
    '/a/%2e%2E/refunds/7',
    '/a//../../refunds/7',
    '/refunds\\7',
    '/refunds/..',
  ])('sees through the spelling %s', (path) => {
    expect(matches('/refunds/:id', `POST ${path}`)).toBe(true);
  });

  it('decodes once, and leaves an escaped slash inside its segment', () => {
    expect(['/%2572efunds', '/a%2Fb'].map(decodePath)).toEqual(['/%72efunds', '/a%2Fb']);
  });

  it('does not take a name with dots in it for ambiguous', () => {
    expect(['/.well-known/a', '/a..b', '/...', '/a/..'].filter(isAmbiguous)).toEqual(['/a/..']);
  });

  it.for(['', 'refunds', '/a?b', '/admin*', '/files/*.png', 'GET'])(
    'rejects "%s", which could match nothing',
    (route) => {
      expect(() => ROUTES_RULE.read(route, ['exempt'])).toThrow(/exempt/);
    },
  );
});
