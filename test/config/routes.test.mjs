import { METHODS } from 'node:http';
import { describe, expect, it } from 'vitest';
import { decodePath, isAmbiguous, matcherOf, ROUTES_RULE } from '../../src/config/routes.js';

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
    ['/a/%2A', ['GET /a/*'], ['GET /a/b']],
    ['/a/%7Bb%7D', ['GET /a/%7Bb%7D', 'GET /a/{b}'], ['GET /a/b']],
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

  it.for([
    ['as in /orders/:id', ['/u/{name}/x', '/u/<int:id>', '/u/[id]', '/u/[...rest]', '/u/${id}', '/u/$userId', '/u/%d']],
    ['as in /orders/:id', ['/f/(:any)', '/f/@:user', '/f/:rest+', '/f/:rest*', '/order-:id', '/v:version/a']],
    ['an entry of its own', ['/x,/y', '/x, /y', '/x;/y', '/x|/y', '/x /y', '/x,', 'GET /x,POST /y', '/x\n/y']],
    [
      'no regular expression',
      ['/u/\\d+', '/u/.+', '/u/[0-9]+', '/(x|y)', '/u/:id([0-9])', '/u/(.*)', '/u(/:id)', '/u(.:format)'],
    ],
    ['no query', ['/u?page=2', '/u#top', '/u/:id?']],
    ['A single *', ['/u/**', '**', '/u/**/x', '/u*/x', '/u/*rest', '/u/.*', '*.png', '/u/...']],
    ['must start with /', ['*/x']],
    ['one HTTP method', ['PSOT /x', 'ANY /x', 'ALL *', 'GET,POST /x', 'GET|PUT /x']],
    ['Clients resolve', ['/x/../y', '/./x']],
    ['a quote or an invisible', ['/x"', '/x\u200b']],
  ])('rejects what other routers take, and says "%s"', ([advice, routes]) => {
    for (const route of routes) {
      expect(() => ROUTES_RULE.read(route, ['exempt']), route).toThrow(advice);
      expect(() => ROUTES_RULE.read(['/fine', route], ['exempt']), route).toThrow('"exempt[1]"');
    }
  });

  it.for([
    '/Items(1)',
    '/$metadata',
    '/v1/books:batchGet',
    '/at/1,2',
    '/a;v=1',
    '/@me',
    '/~ann',
    '/c++',
    '/.well-known',
    '/v1/docs/-:batchGet',
    '/odata/$id',
    '/share/c$',
    '/+/x',
    '/v1/databases/(default)/documents',
    '/users/auth0|7',
    '/quotes/^DJI',
    '/items[0]',
    '/Items("a")',
  ])('takes %s letter by letter', (path) => expect(matches(ROUTES_RULE.read(path, []), `GET ${path}`)).toBe(true));

  it.for([
    ['/files/:id.json', '/files/7.json'],
    ['/v1/:name:cancel', '/v1/7:cancel'],
    ['/days/:from-:to', '/days/1-5'],
  ])('takes %s, whose parameter stands for the whole segment', ([route, path]) =>
    expect(matches(ROUTES_RULE.read(route, []), `GET ${path}`)).toBe(true),
  );

  it.for(Array.from('$&+,:;=@{}<>[]()|^*"'))('matches both spellings of a percent-encoded %s', (sign) => {
    const escape = `%${sign.codePointAt(0).toString(16)}`;
    const route = ROUTES_RULE.read(`/a/${escape}%C3%A9${escape.toUpperCase()}`, []);
    const spellings = [sign, escape, escape.toUpperCase(), 'x'];
    expect(spellings.filter((each) => matches(route, `GET /a/${each}é${each}`))).toEqual(spellings.slice(0, 3));
  });

  it('does not take an encoded slash for a slash', () => expect(matches('/a%2Fb', 'GET /a/b')).toBe(false));

  it('takes every method that Node does, and any name for a parameter', () => {
    for (const method of METHODS)
      expect(matches(ROUTES_RULE.read(` ${method}  /a/:order-id/:größe_2 `, []), `${method} /a/1/2`)).toBe(true);
  });
});
