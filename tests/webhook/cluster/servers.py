"""A scripted API server over TLS, and proxies in front of it. All listen on 127.0.0.1."""

import gzip
import json
import select
import socket
import socketserver
import ssl
import threading
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler
from ipaddress import ip_address
from urllib.parse import parse_qsl, urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from podspread.webhook.cluster.api import connect

NAME = "api.cluster.test"


class Certificate:
    """Like those of old clusters, it has no key identifiers."""

    def __init__(self, path, issuer=None, *, is_ca=False, names=("127.0.0.1", NAME), days=1):
        self.key, self.path = ec.generate_private_key(ec.SECP256R1()), str(path)
        self.name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, path.name)])
        issuer, now = issuer or self, datetime.now(UTC)
        builder = x509.CertificateBuilder(issuer.name, self.name, self.key.public_key(), 1)
        builder = builder.not_valid_before(now - timedelta(9)).not_valid_after(now + timedelta(days))
        named = [x509.IPAddress(ip_address(it)) if it[0].isdigit() else x509.DNSName(it) for it in names]
        extension = x509.BasicConstraints(True, None) if is_ca else x509.SubjectAlternativeName(named)
        certificate = builder.add_extension(extension, critical=is_ca).sign(issuer.key, hashes.SHA256())
        pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
        key = self.key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
        path.write_bytes(certificate.public_bytes(pem) + (b"" if is_ca else key))


def page(*names, version="1"):
    return 200, {}, {"metadata": {"resourceVersion": version}, "items": [item(name) for name in names]}


def item(name, version="1"):
    return {"metadata": {"name": name, "resourceVersion": version}}


def throttled(retry_after, status=429):
    return status, {"Retry-After": str(retry_after)}, {"code": status, "message": "slow down"}


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def handle_error(self, request, address):
        """A client that refuses a certificate just hangs up."""


@contextmanager
def listening(handler):
    with _Server(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


class ApiServer(BaseHTTPRequestHandler):
    """Its server has `tls`, `requests`, and `answer(request)`, which gives a status, headers and a body."""

    protocol_version = "HTTP/1.1"

    def setup(self):
        self.request = self.server.tls.wrap_socket(self.request, server_side=True)
        super().setup()

    def finish(self):
        super().finish()
        self.request.close()

    def do_GET(self):
        self.query = dict(parse_qsl(urlsplit(self.path).query))
        self.peer = self.request.getpeercert()
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(self)
        status, headers, body = self.server.answer(self)
        content = json.dumps(body).encode() + b"\n"
        if headers.get("Content-Encoding") == "gzip":
            content = gzip.compress(content)
        self.send_response(status)
        for name, value in ({"Content-Length": len(content), "Connection": "close"} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_PATCH = do_GET

    def log_message(self, *_):
        pass


class Cluster:
    def __init__(self, server, folder):
        self.server, self.folder, self.port = server, folder, server.server_address[1]
        self.requests = server.requests = []
        server.answer = lambda request: page("a1")
        self.ca = Certificate(folder / "ca", is_ca=True)
        self.present(Certificate(folder / "server", self.ca))

    def present(self, certificate):
        self.server.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.server.tls.load_cert_chain(certificate.path)

    def kubeconfig(self, *, user=None, **cluster):
        cluster = {
            "server": f"https://127.0.0.1:{self.port}",
            "certificate-authority": self.ca.path,
        } | cluster
        settings = {
            "current-context": "one",
            "contexts": [{"name": "one", "context": {"cluster": "one", "user": "one"}}],
            "clusters": [{"name": "one", "cluster": {key: it for key, it in cluster.items() if it}}],
            "users": [{"name": "one", "user": user or {"token": "secret"}}],
        }
        (path := self.folder / "kubeconfig").write_text(json.dumps(settings))
        return str(path)

    def connect(self, **options):
        return connect(kubeconfig=self.kubeconfig(**options))


class _Proxy(socketserver.StreamRequestHandler):
    """Whatever name it is asked for, it leads to its server's `upstream` port on 127.0.0.1."""

    def handle(self):
        self.server.seen.append(self.negotiate())
        with socket.create_connection(("127.0.0.1", self.server.upstream)) as upstream, suppress(OSError):
            other = {self.request: upstream, upstream: self.request}
            while data := (source := select.select(list(other), [], [])[0][0]).recv(65536):
                other[source].sendall(data)


class HttpProxy(_Proxy):
    def negotiate(self):
        lines = [line.decode().strip() for line in iter(self.rfile.readline, b"\r\n")]
        headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines[1:])}
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        return lines[0].split()[1].rpartition(":")[0], headers.get("proxy-authorization")


class SocksProxy(_Proxy):
    def negotiate(self):
        login, read = None, self.rfile.read
        read(1)
        if 2 in self._counted():
            self.wfile.write(b"\5\2")
            read(1)
            login = (self._counted().decode(), self._counted().decode())
        self.wfile.write(b"\1\0" if login else b"\5\0")
        host = self._counted().decode() if read(4)[3] == 3 else socket.inet_ntoa(read(4))
        read(2)
        self.wfile.write(b"\5\0\0\1" + bytes(6))
        return host, login

    def _counted(self):
        return self.rfile.read(self.rfile.read(1)[0])
