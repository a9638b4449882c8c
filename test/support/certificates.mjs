import { generate } from 'selfsigned';

const DAY_MS = 86_400_000;

function issue(commonName, extensions, authority) {
  return generate([{ name: 'commonName', value: commonName }], {
    keyType: 'ec',
    algorithm: 'sha256',
    notBeforeDate: new Date(Date.now() - DAY_MS),
    extensions,
    ca: authority && { key: authority.private, cert: authority.cert },
  });
}

/** A new authority, a server certificate for localhost and the loopback addresses, and a client certificate. All PEM. */
export async function makeCertificates() {
  const authority = await issue('Test authority', [
    { name: 'basicConstraints', cA: true, critical: true },
    { name: 'keyUsage', keyCertSign: true, critical: true },
  ]);
  const altNames = [
    { type: 2, value: 'localhost' },
    { type: 7, ip: '127.0.0.1' },
    { type: 7, ip: '::1' },
  ];
  const server = await issue('localhost', [{ name: 'subjectAltName', altNames }], authority);
  const client = await issue('test-client', [{ name: 'extKeyUsage', clientAuth: true }], authority);
  return {
    ca: authority.cert,
    server: { cert: server.cert, key: server.private },
    client: { cert: client.cert, key: client.private },
  };
}
