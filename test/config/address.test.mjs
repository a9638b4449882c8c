import { describe, expect, it } from 'vitest';
import { readAddress, readAddresses } from '../../src/config/address.js';

describe('addresses as people type them', () => {
  it.each([
    ['10.0.0.1:8080', 'http://10.0.0.1:8080'],
    ['orders.internal:8080', 'http://orders.internal:8080'],
    ['192.168.001.007:80', 'http://192.168.1.7'],
    ['10.0.0.1.:80', 'http://10.0.0.1'],
    ['http://1.2:3@10.orders.0x1.example', 'http://10.orders.0x1.example'],
    ['redis://cache.1:6379', 'redis://cache.1:6379'],
    ['orders_1', 'http://orders_1'],
    ['http://orders:80/', 'http://orders'],
    ['https://orders:443/api/v1/', 'https://orders/api/v1'],
    ['orders:8080/Api//', 'http://orders:8080/Api'],
    ['HTTP://Orders.Internal:8080', 'http://orders.internal:8080'],
    ['  http://orders:8080\r\n', 'http://orders:8080'],
    ['\uFEFF\u00A0orders:8080\t', 'http://orders:8080'],
    ['[::1]:8080', 'http://[::1]:8080'],
    ['https://[2001:DB8:0:0::1]:8443/', 'https://[2001:db8::1]:8443'],
    ['http://bücher.example', 'http://xn--bcher-kva.example'],
    ['http://ann:s3cret@orders', 'http://orders'],
    ['redis://:s3cret@Replica:6379/2?password=x', 'redis://replica:6379/2'],
    ['postgres://a/shop?user=ann@a', 'postgres://a/shop'],
    ['unix:///run/orders@1.sock', 'unix:///run/orders@1.sock'],
    ['unix:///run/orders.sock', 'unix:///run/orders.sock'],
  ])('reads %j as %s', (typed, id) => {
    expect(readAddress(typed, [])).toMatchObject({ id, listed: typed.trim() });
  });

  it('gives the parts that a socket needs', () => {
    expect(readAddress('https://ann:p%40ss@[::1]/api/', []).http).toEqual({
      hasScheme: true,
      isTls: true,
      isH2c: false,
      authority: '[::1]',
      origin: 'https://[::1]',
      hostname: '::1',
      port: 443,
      basePath: '/api',
      credentials: 'ann:p@ss',
    });
  });

  it('counts a node once, however it is spelt', () => {
    const addresses = readAddresses(['a:80', 'HTTP://A/', ' http://a ', 'https://a', 'a/api'], []);
    expect(addresses.map(({ id }) => id)).toEqual(['http://a', 'https://a', 'http://a/api']);
  });
});

describe('addresses that cannot be read', () => {
  it.each([
    ['', 'is empty'],
    ['   ', 'is empty'],
    ['a:1 b:2', 'has a space'],
    ['a:1,b:2', 'looks like a list'],
    ['http://a/,http://b/', 'looks like a list'],
    ['http:/a:1', 'mistyped scheme'],
    ['http//a:1', 'mistyped scheme'],
    ['htp://a:1', 'mistyped scheme'],
    ['http://http://a', 'mistyped scheme'],
    ['://a:1', 'mistyped scheme'],
    ['http://', 'names no host'],
    ['/orders', 'names no host'],
    ['8080', 'port with no host'],
    [':8080', 'port with no host'],
    ['a:', 'no port after it'],
    ['a:0', 'port 0'],
    ['a:65536', '1 to 65535'],
    ['a:undefined', '1 to 65535'],
    ['::1', 'needs brackets'],
    ['http://2001:db8::1:8080', 'needs brackets'],
    ['[::1', 'cannot be read'],
    ['http://a/?x=1', 'query or a fragment'],
    ['${HOST}:80', 'no host name can have'],
    ['"a":80', 'no host name can have'],
    ['http://ann:100%@a', 'stray "%"'],
    ['http://ann:12/pass@a', 'before an "@"'],
    ...[
      '10.000.000.012:80',
      '010.0.0.1',
      '10.0.0.09:80',
      '10.0.0.256:80',
      '10.1.2',
      '10.1:8080',
      '10.1.2.:80',
      '1.2.3.4.5:80',
      '0:8080',
      '167772161:80',
      '0xA000001:80',
      'https://ann:pw@0x0a.0.0.1/api',
      'http://%31%30.1',
      'http://１０.１',
      'redis://10.0.0.010:6379',
      'postgres://10.1.2/shop',
    ].map((typed) => [typed, 'malformed IPv4 address']),
  ])('rejects %j: %s', (typed, why) => {
    expect(() => readAddresses(['fine:1', typed], ['nodes'])).toThrow('Option "nodes[1]" is not an address');
    expect(() => readAddress(typed, [])).toThrow(why);
  });

  it('keeps credentials out of the error', () => {
    for (const typed of [
      'http://ann:s3cret@a:99999',
      'ann:s3cret@a:99999',
      'http://a/?token=s3cret',
      'http://a/?token=x@s3cret',
      'ann:12/s3cret@a',
      'http://ann:p@ss/s3cret@a',
      'redis://s3cret:12?x@a',
      'redis://ann:12#s3cret@a',
      'redis:///ann:s3cret@a',
      'redis:///ann:12/s3cret@a',
    ]) {
      expect(() => readAddress(typed, [])).toThrow(/^(?!.*s3cret).*is not an address/);
    }
  });

  it('rejects a list that mixes HTTP with another protocol', () => {
    expect(() => readAddresses(['http://a', 'redis://b'], ['nodes'])).toThrow('speaks another protocol than http://a');
  });
});
