"""One replica of the server: the protocol's routes around an engine."""

import asyncio
import zlib
from unittest import mock

import ray
from ray import serve
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

import treadle
from treadle._protocol import JSON_LENGTH, Arrays, Query, Refusal, describe
from treadle.cluster import _Parcel, _Workers

LARGEST_BATCH = 32


class Replica:
    def __init__(self, name: str, workers: _Workers, parcel: _Parcel, max_request_bytes: int) -> None:
        self.name, self.max_request_bytes = name, max_request_bytes
        self.engine = workers.open(parcel)
        if ray.util.get_node_ip_address() == "127.0.0.1":
            # Serve is about to open a port for calls between replicas on every interface, whatever the node's address.
            target = "ray.serve._private.replica.add_port_to_grpc_server"
            mock.patch(target, lambda server, _: server.add_insecure_port("127.0.0.1:0")).start()

    async def __call__(self, request: Request) -> Response:
        try:
            return await self.route(request)
        except Refusal as refusal:
            return JSONResponse({"error": str(refusal)}, refusal.status)

    async def route(self, request: Request) -> Response:
        match request.method, request.url.path.strip("/").split("/"):
            case "GET", ["v2"]:
                extensions = ["binary_tensor_data"]
                return JSONResponse({"name": "treadle", "version": treadle.__version__, "extensions": extensions})
            case "GET", ["v2", "health", "live" | "ready" as state]:
                return JSONResponse({state: True})
            case _, ["v2", "models", name, "versions", "1", *rest] | ["v2", "models", name, *rest]:
                if name != self.name:
                    raise Refusal(f"there is no model '{name}'; this server has '{self.name}'", 404)
                if response := await self.route_model(request, rest):
                    return response
        raise Refusal(f"there is no route {request.method} {request.url.path}", 404)

    async def route_model(self, request: Request, rest: list[str]) -> Response | None:
        match request.method, rest:
            case "GET", []:
                ports = {"inputs": describe(self.engine.inputs), "outputs": describe(self.engine.outputs)}
                return JSONResponse({"name": self.name, "versions": ["1"], "platform": "treadle", **ports})
            case "GET", ["ready"]:
                return JSONResponse({"name": self.name, "ready": True})
            case "POST", ["infer"]:
                return await self.infer(request)
        return None

    async def infer(self, request: Request) -> Response:
        query = Query.read(await self.body_of(request), request.headers.get(JSON_LENGTH), self.engine)
        outputs = await self.run(query.inputs)
        if isinstance(outputs, treadle.Error):
            raise Refusal(str(outputs))
        head, binary = query.answer(self.name, outputs)
        if binary is None:
            return Response(head, media_type="application/json")
        return Response(head + binary, headers={JSON_LENGTH: str(len(head))}, media_type="application/octet-stream")

    async def body_of(self, request: Request) -> bytes:
        too_large = Refusal(f"the request is larger than the limit of {self.max_request_bytes} bytes", 413)
        if int(request.headers.get("content-length", 0)) > self.max_request_bytes:
            raise too_large
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > self.max_request_bytes:
                raise too_large
        if request.headers.get("content-encoding") not in ("gzip", "deflate"):
            return bytes(body)
        try:
            plain = zlib.decompressobj(32 + zlib.MAX_WBITS).decompress(body, self.max_request_bytes + 1)
        except zlib.error as error:
            raise Refusal(f"the request cannot be decompressed: {error}") from error
        if len(plain) > self.max_request_bytes:
            raise too_large
        return plain

    # No request waits for company: a batch is whatever arrived during the last one.
    @serve.batch(max_batch_size=LARGEST_BATCH, batch_wait_timeout_s=0)
    async def run(self, calls: list[Arrays]) -> list[Arrays | treadle.Error]:
        return await asyncio.to_thread(self.engine.run_many, calls, return_errors=True)
