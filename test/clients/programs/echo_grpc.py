"""A gRPC service that echoes a stream of messages, and its client: `serve ADDRESS TLS_FOLDER` or `call HOST TOKEN`."""
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc


def echo(messages, context):
    print("token", dict(context.invocation_metadata()).get("authorization"), flush=True)
    yield from messages
    context.set_trailing_metadata([("farewell", "goodbye")])


def serve(address, folder):
    server = grpc.server(ThreadPoolExecutor())
    methods = {"Echo": grpc.stream_stream_rpc_method_handler(echo)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("test.Echo", methods)])
    keys = tuple(Path(folder, name).read_bytes() for name in ("key.pem", "cert.pem"))
    server.add_secure_port(address, grpc.ssl_server_credentials([keys]))
    server.start()
    print("listening", flush=True)
    server.wait_for_termination()


def call(host, token):
    channel = grpc.secure_channel(host, grpc.ssl_channel_credentials())
    messages = [b"one", b"x" * 3_000_000, b"three"]
    for method, key in (("Echo", token), ("Missing", token), ("Echo", "a-stranger")):
        replies = channel.stream_stream(f"/test.Echo/{method}")(iter(messages), metadata=[("authorization", key)])
        try:
            print(list(replies) == messages, dict(replies.trailing_metadata())["farewell"])
        except grpc.RpcError as error:
            print(error.code().name, error.details())


{"serve": serve, "call": call}[sys.argv[1]](*sys.argv[2:])
