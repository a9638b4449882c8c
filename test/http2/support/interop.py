"""Both sides of gRPC's interop cases, on Python's grpcio. Messages are JSON, so that no code has to be generated.

Usage: interop.py server, which prints its port, or interop.py client ADDRESS, which prints each case's result.
"""
import json
import queue
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import grpc

SERVICE = "grpc.testing.TestService"
INITIAL, TRAILING = "x-grpc-test-echo-initial", "x-grpc-test-echo-trailing-bin"
REQUEST_SIZES, RESPONSE_SIZES = [27182, 8, 1828, 45904], [31415, 9, 2653, 58979]
GZIP = grpc.Compression.Gzip


def encode(message):
    return json.dumps(message).encode() if message else b""


def decode(data):
    return json.loads(data) if data else {}


def zeros(size):
    return {"body": "0" * size}


def echo_metadata(context):
    given = dict(context.invocation_metadata())
    if INITIAL in given:
        context.send_initial_metadata([(INITIAL, given[INITIAL])])
    if TRAILING in given:
        context.set_trailing_metadata([(TRAILING, given[TRAILING])])


def answers_to(request, context):
    if "code" in request:
        context.abort(next(c for c in grpc.StatusCode if c.value[0] == request["code"]), request["message"])
    if request.get("compressed"):
        context.set_compression(GZIP)
    return [zeros(size) for size in request.get("sizes", [])]


def unary_call(request, context):
    echo_metadata(context)
    return answers_to(request, context)[0]


def full_duplex_call(requests, context):
    echo_metadata(context)
    for request in requests:
        yield from answers_to(request, context)


def serve():
    codecs = {"request_deserializer": decode, "response_serializer": encode}
    handlers = {
        "EmptyCall": grpc.unary_unary_rpc_method_handler(lambda *_: {}, **codecs),
        "UnaryCall": grpc.unary_unary_rpc_method_handler(unary_call, **codecs),
        "StreamingInputCall": grpc.stream_unary_rpc_method_handler(
            lambda requests, _: {"total": sum(len(each["body"]) for each in requests)}, **codecs
        ),
        "StreamingOutputCall": grpc.unary_stream_rpc_method_handler(lambda *call: iter(answers_to(*call)), **codecs),
        "FullDuplexCall": grpc.stream_stream_rpc_method_handler(full_duplex_call, **codecs),
    }
    server = grpc.server(ThreadPoolExecutor(40), [grpc.method_handlers_generic_handler(SERVICE, handlers)])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(f"port {port}", flush=True)
    server.wait_for_termination()


def ending_of(work):
    try:
        work()
    except grpc.RpcError as error:
        return [error.code().value[0], error.details()]
    return [0, ""]


def call(address):
    channel = grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])

    def method(kind, name, service=SERVICE):
        return getattr(channel, kind)(f"/{service}/{name}", encode, decode)

    unary, duplex = method("unary_unary", "UnaryCall"), method("stream_stream", "FullDuplexCall")
    upload, download = method("stream_unary", "StreamingInputCall"), method("unary_stream", "StreamingOutputCall")
    large = {**zeros(271828), "sizes": [314159]}

    def sizes(answers):
        return [len(each["body"]) for each in answers]

    def open_duplex(**options):
        requests = queue.Queue()
        return requests, duplex(iter(requests.get, None), **options)

    def ping_pong():
        requests, answers = open_duplex()
        heard = []
        for sent, asked in zip(REQUEST_SIZES, RESPONSE_SIZES):
            requests.put({**zeros(sent), "sizes": [asked]})
            heard.append(next(answers))
        requests.put(None)
        return sizes(heard + list(answers))

    def custom_metadata():
        metadata = [(INITIAL, "test_initial_metadata_value"), (TRAILING, b"\xab\xab\xab")]
        stream = duplex(iter([large]), metadata=metadata)
        list(stream)
        calls = [unary.with_call(large, metadata=metadata)[1], stream]
        return [[dict(c.initial_metadata())[INITIAL], dict(c.trailing_metadata())[TRAILING].hex()] for c in calls]

    def failing(message):
        request = {"code": 2, "message": message}
        return [ending_of(lambda: unary(request)), ending_of(lambda: list(duplex(iter([request]))))]

    def cancel_after_begin():
        future = upload.future(iter(queue.Queue().get, None))
        future.cancel()
        return future.code().value[0]

    def cancel_after_first_response():
        requests, answers = open_duplex()
        requests.put({**zeros(27182), "sizes": [31415]})
        next(answers)
        answers.cancel()
        return answers.code().value[0]

    def timeout_on_sleeping_server():
        requests, answers = open_duplex(timeout=0.001)
        requests.put(zeros(27182))
        time.sleep(0.01)
        return answers.code().value[0]

    cases = {
        "empty_unary": lambda: method("unary_unary", "EmptyCall")({}),
        "large_unary": lambda: sizes([unary(large)]),
        "client_compressed_unary": lambda: sizes([unary(large, compression=GZIP)]),
        "server_compressed_unary": lambda: sizes([unary({**large, "compressed": True})]),
        "client_streaming": lambda: upload(map(zeros, REQUEST_SIZES))["total"],
        "client_compressed_streaming": lambda: upload(map(zeros, [27182, 45904]), compression=GZIP)["total"],
        "server_streaming": lambda: sizes(download({"sizes": RESPONSE_SIZES})),
        "server_compressed_streaming": lambda: sizes(download({"sizes": [31415, 92653], "compressed": True})),
        "ping_pong": ping_pong,
        "empty_stream": lambda: list(duplex(iter([]))),
        "custom_metadata": custom_metadata,
        "status_code_and_message": lambda: failing("test status message"),
        "special_status_message": lambda: failing("\t\ntest with whitespace\r\nand Unicode BMP ☺ and non-BMP 😈\t\n"),
        "unimplemented_method": lambda: ending_of(lambda: method("unary_unary", "UnimplementedCall")({}))[0],
        "unimplemented_service": lambda: ending_of(lambda: method("unary_unary", "Call", "grpc.testing.None")({}))[0],
        "cancel_after_begin": cancel_after_begin,
        "cancel_after_first_response": cancel_after_first_response,
        "timeout_on_sleeping_server": timeout_on_sleeping_server,
        "concurrent_large_unary": lambda: sum(sizes(f.result() for f in [unary.future(large) for _ in range(50)])),
    }
    print(json.dumps({name: run() for name, run in cases.items()}), flush=True)


serve() if sys.argv[1] == "server" else call(sys.argv[2])
