/** Both sides of gRPC's interop cases, on grpc-js. `interop.py` is their twin. */
import { once } from 'node:events';
import { promisify } from 'node:util';
import { ending, fields, grpc } from '../../grpc/support/echo.mjs';
import { together } from '../../support/wait.mjs';

const [INITIAL, TRAILING] = ['x-grpc-test-echo-initial', 'x-grpc-test-echo-trailing-bin'];
const [REQUEST_SIZES, RESPONSE_SIZES] = [
  [27182, 8, 1828, 45904],
  [31415, 9, 2653, 58979],
];
export const SPECIAL_MESSAGE = '\t\ntest with whitespace\r\nand Unicode BMP ☺ and non-BMP 😈\t\n';

const encode = (message) => Buffer.from(Object.keys(message).length === 0 ? '' : JSON.stringify(message));
const decode = (bytes) => JSON.parse(bytes.toString() || '{}');
const zeros = (size) => ({ body: '0'.repeat(size) });
const sizesOf = (answers) => answers.map(({ body }) => body.length);

function method(name, requestStream = false, responseStream = false, service = 'TestService') {
  const codecs = {
    requestSerialize: encode,
    requestDeserialize: decode,
    responseSerialize: encode,
    responseDeserialize: decode,
  };
  return { path: `/grpc.testing.${service}/${name}`, requestStream, responseStream, ...codecs };
}

const SERVED = {
  empty: method('EmptyCall'),
  unary: method('UnaryCall'),
  upload: method('StreamingInputCall', true),
  download: method('StreamingOutputCall', false, true),
  duplex: method('FullDuplexCall', true, true),
};
const Client = grpc.makeGenericClientConstructor(
  { ...SERVED, noMethod: method('UnimplementedCall'), noService: method('Call', false, false, 'None') },
  'Test',
);

/** Returns the trailers. */
function echoMetadata(call) {
  const { [INITIAL]: initial, [TRAILING]: trailing } = call.metadata.getMap();
  if (initial !== undefined) call.sendMetadata(fields({ [INITIAL]: initial }));
  return fields(trailing && { [TRAILING]: trailing });
}

const errorIn = ({ code, message }) => code && { code, details: message };

export async function startServer({ onTestFinished }) {
  const server = new grpc.Server();
  const answerTo = (call, { sizes = [] }) => sizes.forEach((size) => call.write(zeros(size)));
  server.addService(SERVED, {
    empty: (_, answer) => answer(null, {}),
    unary: (call, answer) => answer(errorIn(call.request), zeros(call.request.sizes?.[0]), echoMetadata(call)),
    upload(call, answer) {
      let total = 0;
      call.on('data', ({ body }) => (total += body.length)).on('end', () => answer(null, { total }));
    },
    download: (call) => (answerTo(call, call.request), call.end()),
    duplex(call) {
      const trailers = echoMetadata(call);
      call.on('data', (request) => (errorIn(request) ? call.emit('error', errorIn(request)) : answerTo(call, request)));
      call.on('end', () => call.end(trailers));
    },
  });
  onTestFinished(() => server.forceShutdown());
  return promisify(server.bindAsync.bind(server))('127.0.0.1:0', grpc.ServerCredentials.createInsecure());
}

export async function runCases({ onTestFinished }, address) {
  const [client, gzipping] = [{}, { 'grpc.default_compression_algorithm': grpc.compressionAlgorithms.gzip }].map(
    (options) => new Client(address, grpc.credentials.createInsecure(), options),
  );
  onTestFinished(() => (client.close(), gzipping.close()));
  const large = { ...zeros(271828), sizes: [314159] };
  const ask = (name, request, via = client) => promisify(via[name].bind(via))(request);
  const feed = (call, requests) => (requests.forEach((each) => call.write(each)), call.end());
  const upload = (via, sizes) =>
    new Promise((done) =>
      feed(
        via.upload((error, answer) => done(error ?? answer.total)),
        sizes.map(zeros),
      ),
    );
  const codeOf = async (call) => (await ending(call)).code;
  const failing = (message) => {
    const request = { code: 2, message };
    const calls = [client.unary(request, () => {}), feed(client.duplex(), [request]).resume()];
    return Promise.all(calls.map((call) => ending(call).then(({ code, details }) => [code, details])));
  };

  const cases = {
    empty_unary: () => ask('empty', {}),
    large_unary: async () => sizesOf([await ask('unary', large)]),
    client_compressed_unary: async () => sizesOf([await ask('unary', large, gzipping)]),
    server_compressed_unary: async () => sizesOf([await ask('unary', { ...large, compressed: true })]),
    client_streaming: () => upload(client, REQUEST_SIZES),
    client_compressed_streaming: () => upload(gzipping, [27182, 45904]),
    server_streaming: async () => sizesOf(await client.download({ sizes: RESPONSE_SIZES }).toArray()),
    server_compressed_streaming: async () =>
      sizesOf(await client.download({ sizes: [31415, 92653], compressed: true }).toArray()),
    async ping_pong() {
      const [call, heard] = [client.duplex(), []];
      for (const [i, size] of REQUEST_SIZES.entries()) {
        call.write({ ...zeros(size), sizes: [RESPONSE_SIZES[i]] });
        heard.push(...(await once(call, 'data')));
      }
      return (await codeOf(call.end())) || sizesOf(heard);
    },
    empty_stream: () => client.duplex().end().toArray(),
    custom_metadata() {
      const metadata = fields({ [INITIAL]: 'test_initial_metadata_value', [TRAILING]: Buffer.from('ababab', 'hex') });
      const echoed = async (call) => {
        const [[head], status] = await Promise.all([once(call, 'metadata'), ending(call)]);
        return [head.get(INITIAL)[0], status.metadata.get(TRAILING)[0].toString('hex')];
      };
      return Promise.all(
        [client.unary(large, metadata, () => {}), feed(client.duplex(metadata), [large]).resume()].map(echoed),
      );
    },
    status_code_and_message: () => failing('test status message'),
    special_status_message: () => failing(SPECIAL_MESSAGE),
    unimplemented_method: () => codeOf(client.noMethod({}, () => {})),
    unimplemented_service: () => codeOf(client.noService({}, () => {})),
    cancel_after_begin() {
      const call = client.upload(() => {});
      return [codeOf(call), call.cancel()][0];
    },
    async cancel_after_first_response() {
      const call = client.duplex();
      call.write({ ...zeros(27182), sizes: [31415] });
      await once(call, 'data');
      return [codeOf(call), call.cancel()][0];
    },
    timeout_on_sleeping_server() {
      const call = client.duplex({ deadline: Date.now() + 1 });
      call.write(zeros(27182));
      return codeOf(call.resume());
    },
    concurrent_large_unary: async () => sizesOf(await together(50, () => ask('unary', large))).reduce((a, b) => a + b),
  };
  const results = {};
  for (const [name, run] of Object.entries(cases)) results[name] = await run();
  return results;
}
