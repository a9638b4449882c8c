import { inspect } from 'node:util';
import { describe, expect, test, vi } from 'vitest';
import { readNodes } from '../../src/api/cluster/plan.js';
import { loaderFor } from '../../src/cli/proxy/flags.js';
import { createCluster } from '../../src/index.js';
import { mistakeIn, withNodes } from '../proxy/support/configs.mjs';

function errorOf(make) {
  try {
    make();
  } catch (error) {
    return error;
  }
  throw new Error('It was accepted');
}

describe('a mistaken spelling', () => {
  test.for([
    ['k8s://', 'k8s://namespace/service:port'],
    ['k8s://shop/', 'k8s://namespace/service:port'],
    ['k8s://Shop/orders', 'in lower case'],
    ['k8s://shop/orders:', 'k8s://namespace/service:port'],
    ['k8s://shop/svc/orders', 'k8s://namespace/service:port'],
    ['k8s://orders.shop.svc.cluster.local:80', 'has a dot'],
    ['k8s://shop/orders:0', '1 to 65535'],
    ['k8s://shop/orders:80800', '1 to 65535'],
    ['k8s+https://shop/orders', 'must begin with k8s://'],
    ['k8s://ann:s3cret@shop/orders', 'no credentials'],
    ['k8s://shop/orders?kubeConfig=a', 'Did you mean "kubeconfig"?'],
    ['k8s://shop/orders?token=s3cret', 'unknown setting "token"'],
    ['k8s://shop/orders?context=', 'no value for "context"'],
    ['k8s://shop/orders?context=a&serviceAccount=b', 'cannot have "serviceAccount"'],
    ['k8s://shop/orders?scheme=https://', 'scheme=https'],
    ['k8s://shop/orders?scheme=htps', 'scheme=https'],
    ['k8s://shop/a,k8s://shop/b', 'looks like a list'],
    ['etcd://a/x/,etcd://b/y/', 'looks like a list'],
    ['dns://orders', 'dns://name:port'],
    ['dns://orders..test:80', 'dns://name:port'],
    ['dns:///orders:80', 'dns://name:port'],
    ['dns://orders:65536', 'dns://name:port'],
    ['dns+srv://_http._tcp.orders:80', 'dns+srv://_service._tcp.name'],
    ['dns://orders:80?family=ipv4', 'family=4'],
    ['dns://orders:80?server=ns.test', 'as an IP address'],
    ['dns://orders:80?server=127.0.0.1:0', 'as an IP address'],
    ['dns://orders:80?server=127.0.0.1:65589', 'as an IP address'],
    ['dns://orders:80?server=127.0.0.1,', 'as an IP address'],
    ['file://', 'names no file'],
    ['file:///a?poll=1', 'unknown setting'],
    ['file:///100%', 'stray "%"'],
    ['etcd://ann:s3/cret@a/x/', 'before an "@"'],
    ['etcd://ann:s3cret?@a/x/', 'before an "@"'],
    ['etcd://ann:s3cret x@a/x/', 'has a space'],
    ['etcd://ann:s3cret%@a/x/', 'stray "%"'],
    ['consul://a/orders?token=x@s3cret&tga=1', 'unknown setting'],
    ['consul://a/orders?s3cret', 'unknown setting'],
    ['consul://a/orders&token=s3cret', 'Settings follow a "?"'],
    ['consul://a/orders#token=s3cret', 'Settings follow a "?"'],
    ['consul://a/orders?tag=v2?token=s3cret', 'Settings follow a "?"'],
    ['consul://a/orders?token=s3cret&token=s3cret', 'a setting twice'],
    ['kubernetes://shop/orders:http', 'Write k8s://'],
    ['kube://shop/orders', 'Write k8s://'],
    ['k8://shop/orders', 'Write k8s://'],
    ['k8s:/shop/orders', 'Write k8s://'],
    ['k8s:shop/orders', 'Write k8s://'],
    ['k8s//shop/orders', 'Write k8s://'],
    ['etcds://ann:s3cret@a:2379,b:2379/x/', 'Write etcd:// or etcd+https://'],
    ['etcd+tls://a/x/', 'Write etcd:// or etcd+https://'],
    ['ectd://a/x/', 'Write etcd://'],
    ['consuls://a/orders?token=s3cret', 'Write consul:// or consul+https://'],
    ['srv://_http._tcp.orders', 'Write dns+srv://'],
    ['dns-srv://_http._tcp.orders', 'Write dns+srv://'],
    ['file:/etc/nodes', 'Write file://'],
    ['file:nodes.txt', 'Write file://'],
    ['./nodes.txt', 'Write file://'],
    ['http://ann:12/s3cret@a', 'before an "@"'],
  ])('%s says %s, in the library, the flag and the config', ([typed, words]) => {
    const messages = [
      // What `createCluster` does first. A cluster would connect, if the spelling were accepted.
      [inspect(errorOf(() => readNodes(typed))), /Option "nodes/],
      [errorOf(() => loaderFor({ to: [typed] })({})).message, /^--to /],
      [mistakeIn(withNodes(JSON.stringify(typed))), /^c\.yaml:6: Option "clusters\.app\.nodes/],
    ];
    for (const [message, place] of messages) {
      expect(message).toMatch(place);
      expect(message).toContain(words);
      expect(message).not.toContain('cret');
    }
  });

  test('throws as the cluster is made', () => {
    expect(() => createCluster({ nodes: 'file://' })).toThrow('names no file');
    expect(() => createCluster({ nodes: ['127.0.0.1:1', 'file:///a'] })).toThrow(/"nodes\[1\]".*the only entry/);
    expect(() => createCluster({ nodes: { list() {} } })).toThrow('or a source');
  });

  test('that came from a variable is not shown', (t) => {
    t.onTestFinished(() => void vi.unstubAllEnvs());
    for (const typed of ['consul://a/s3cret?x=1', 'consuls://a/s3cret']) {
      vi.stubEnv('SPELLING', typed);
      expect(mistakeIn(withNodes('${SPELLING}'))).toMatch(/^(?!.*s3cret).*the value of "\$\{SPELLING\}"/);
    }
  });
});

test.for(['etcd:2379', 'consul:8500/v1', 'dns', 'kubernetes:443', 'file:s3cret@a:1', 'mongodb+srv://a', 'kudu://a'])(
  '%s is an address',
  (typed) => expect(readNodes(typed).addresses).toHaveLength(1),
);

test.for([
  [' K8S://shop/orders:http?context=a\n', 'k8s://shop/orders:http'],
  ['k8s:///orders', 'k8s:///orders'],
  ['dns://a:80?server=[::1]:5353,::1,127.0.0.1', 'dns://a:80'],
  ['etcd+https://ann:s3c@ret@a,b/env=live/?ca=a@b', 'etcd+https://a,b/env=live/'],
  ['consul://a/orders?token=s3cret==', 'consul://a/orders'],
])('%j is a source named %s', ([typed, name]) => expect(readNodes(typed).source.name).toBe(name));

test.for(['etcd://10.0.0.1,10.0.7:2379/a/', 'consul://010.0.0.1/orders', 'dns://127.1:80'])(
  '%s is refused for its IPv4 address',
  (nodes) => {
    expect(() => createCluster({ nodes })).toThrow('malformed IPv4');
  },
);
