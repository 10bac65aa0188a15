import json
import socket
import ssl
from pathlib import Path

import pytest

from podspread.policies.kinds import NODE
from podspread.webhook.cluster.api import ClusterError, connect
from tests.webhook.cluster.servers import Certificate


def test_a_ca_without_key_identifiers_is_trusted_although_strict_checking_refuses_it(cluster):
    assert list(cluster.connect().list(NODE))

    strict = ssl.create_default_context(cafile=cluster.ca.path)
    strict.verify_flags |= ssl.VERIFY_X509_STRICT
    with (
        pytest.raises(ssl.SSLCertVerificationError, match="Key Identifier"),
        strict.wrap_socket(socket.socket(), server_hostname="127.0.0.1") as connection,
    ):
        connection.connect(("127.0.0.1", cluster.port))


def test_it_is_trusted_from_within_a_pod_too(cluster, monkeypatch):
    (token := cluster.folder / "token").write_text("of-the-pod")
    monkeypatch.setattr("kubernetes.config.incluster_config.SERVICE_TOKEN_FILENAME", str(token))
    monkeypatch.setattr("kubernetes.config.incluster_config.SERVICE_CERT_FILENAME", cluster.ca.path)
    monkeypatch.setenv("KUBECONFIG", str(cluster.folder / "absent"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(cluster.port))

    assert list(connect().list(NODE))
    assert cluster.requests[0].headers["Authorization"].lower() == "bearer of-the-pod"


def test_the_clusters_ca_may_be_an_intermediate_one(cluster):
    cluster.ca = Certificate(cluster.folder / "intermediate", cluster.ca, is_ca=True)
    cluster.present(Certificate(cluster.folder / "server", cluster.ca))

    assert list(cluster.connect().list(NODE))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda folder, ca: {"issuer": Certificate(folder / "stranger", is_ca=True)}, "local issuer"),
        (lambda folder, ca: {"issuer": ca, "names": ["other.test"]}, "mismatch"),
        (lambda folder, ca: {"issuer": ca, "days": -1}, "expired"),
    ],
    ids=["another CA", "another name", "expired"],
)
def test_verification_is_on_unless_the_kubeconfig_turns_it_off(cluster, fault, cause):
    cluster.present(Certificate(cluster.folder / "server", **fault(cluster.folder, cluster.ca)))

    with pytest.raises(ClusterError, match=cause):
        list(cluster.connect().list(NODE))
    assert cluster.requests == []
    assert list(cluster.connect(**{"insecure-skip-tls-verify": True, "certificate-authority": ""}).list(NODE))


def test_without_a_ca_only_the_systems_are_trusted(cluster, monkeypatch):
    with pytest.raises(ClusterError, match="local issuer"):
        list(cluster.connect(**{"certificate-authority": ""}).list(NODE))

    monkeypatch.setenv("SSL_CERT_FILE", cluster.ca.path)
    assert list(cluster.connect(**{"certificate-authority": ""}).list(NODE))


def test_tls_server_name_is_the_name_that_is_checked(cluster):
    cluster.present(Certificate(cluster.folder / "server", cluster.ca, names=["inner.test"]))

    assert list(cluster.connect(**{"tls-server-name": "inner.test"}).list(NODE))


def test_a_client_certificate_is_presented(cluster):
    cluster.server.tls.verify_mode = ssl.CERT_REQUIRED
    cluster.server.tls.load_verify_locations(cluster.ca.path)
    path = Certificate(cluster.folder / "alice", cluster.ca).path

    assert list(cluster.connect(user={"client-certificate": path, "client-key": path}).list(NODE))
    assert cluster.requests[0].peer["subject"] == ((("commonName", "alice"),),)


def test_a_plugin_supplies_a_client_certificate(cluster):
    cluster.server.tls.verify_mode = ssl.CERT_REQUIRED
    cluster.server.tls.load_verify_locations(cluster.ca.path)
    pem = Path(Certificate(cluster.folder / "alice", cluster.ca).path).read_text()
    version, status = "client.authentication.k8s.io/v1", {"clientCertificateData": pem, "clientKeyData": pem}
    printed = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status})
    plugin = {"apiVersion": version, "command": "printf", "args": ["%s", printed]}

    assert list(cluster.connect(user={"exec": plugin}).list(NODE))
    assert cluster.requests[0].peer["subject"] == ((("commonName", "alice"),),)


def test_a_rotated_ca_is_read_after_the_first_failure(cluster):
    api = cluster.connect()
    cluster.present(Certificate(cluster.folder / "server", Certificate(cluster.folder / "ca", is_ca=True)))

    with pytest.raises(ClusterError, match="certificate verify failed"):
        list(api.list(NODE))
    assert list(api.list(NODE))


def test_a_ca_file_that_holds_no_certificate_is_named(cluster):
    (cluster.folder / "ca").write_text("nothing")

    with pytest.raises(ClusterError, match="cannot use the certificates of the kubeconfig"):
        cluster.connect()
