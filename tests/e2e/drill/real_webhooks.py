"""A webhook that allows everything, and answers only while its EndpointSlices show a Ready pod."""

import base64
import json
import ssl
import threading
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from podspread.certs.issue import new_authority, new_serving
from podspread.certs.key_pair import to_pem
from tests.policies.drills.gates import configuration
from tests.sandbox import objects, relay
from tests.sandbox.endpoints import Endpoints
from tests.sandbox.processes import scratch_folder

_PORT = 8443


class _Allowing(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer = review | {"response": {"uid": review.pop("request")["uid"], "allowed": True}}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body := json.dumps(answer).encode())))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class RealWebhook(ExitStack):
    """For the pods `app: NAME` of the namespace NAME. Takes the keywords of `configuration`."""

    def __init__(self, cluster, name: str, **fields):
        super().__init__()
        self._cluster, self._name, self._fields = cluster, name, fields
        self.missed_calls = 0

    @property
    def is_up(self) -> bool:
        return bool(self._endpoints.ready)

    def __enter__(self):
        cluster, name = self._cluster, self._name
        options = {"lifetime": timedelta(days=1), "now": datetime.now(UTC) - timedelta(hours=1)}
        authority = new_authority(**options)
        spec = {"selector": {"app": name}, "ports": [{"port": _PORT}]}
        service = cluster.create(objects.service(name, name) | {"spec": spec})
        self._address = self.enter_context(
            _serving(new_serving(authority, host=f"{name}.{name}.svc", **options))
        )
        self._endpoints = self.enter_context(Endpoints(cluster.api, service))
        self.callback(relay.Service((service["spec"]["clusterIP"], _PORT), self._route).close)
        client = {
            "service": {"namespace": name, "name": name, "port": _PORT},
            "caBundle": base64.b64encode(to_pem(authority.chain)).decode(),
        }
        cluster.create(configuration(name, clientConfig=client, **self._fields))
        return self

    def _route(self) -> list[relay.Address]:
        """One server stands in for every endpoint, as the sandbox's pods run nothing."""
        if self.is_up:
            return [self._address]
        self.missed_calls += 1
        return []


@contextmanager
def _serving(pair):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with scratch_folder() as folder:
        (folder / "pair.pem").write_bytes(pair.to_pem())
        context.load_cert_chain(folder / "pair.pem")
    with ThreadingHTTPServer(("127.0.0.1", 0), _Allowing) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server.server_address
        finally:
            server.shutdown()
