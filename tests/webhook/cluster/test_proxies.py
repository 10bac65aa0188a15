import base64
from contextlib import contextmanager

import pytest

from podspread.policies.kinds import NODE
from podspread.webhook.cluster.api import ClusterError
from podspread.webhook.cluster.connection.proxies import proxy_for
from tests.webhook.cluster.servers import NAME, HttpProxy, SocksProxy, listening

PROXY, OTHER = "http://127.0.0.1:3128", "http://127.0.0.1:3129"
SERVER = f"https://{NAME}"


def chosen(monkeypatch, server, environment, proxy_url=""):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    proxy = proxy_for(server, proxy_url=proxy_url)
    return proxy and proxy.geturl()


@pytest.mark.parametrize(
    ("server", "environment", "expected"),
    [
        (SERVER, {}, None),
        (SERVER, {"HTTPS_PROXY": PROXY}, PROXY),
        (SERVER, {"https_proxy": PROXY}, PROXY),
        (SERVER, {"HTTPS_PROXY": PROXY, "https_proxy": OTHER}, PROXY),
        (SERVER, {"HTTPS_PROXY": "127.0.0.1:3128"}, PROXY),
        (SERVER, {"HTTP_PROXY": PROXY}, None),
        (SERVER, {"ALL_PROXY": "socks5://127.0.0.1:1080", "all_proxy": PROXY}, None),
        (f"http://{NAME}", {"HTTP_PROXY": PROXY, "HTTPS_PROXY": OTHER}, PROXY),
        ("https://localhost:6443", {"HTTPS_PROXY": PROXY}, None),
        ("https://127.0.0.9:6443", {"HTTPS_PROXY": PROXY}, None),
        ("https://[::1]:6443", {"HTTPS_PROXY": PROXY}, None),
    ],
)
def test_the_environment_is_read_as_kubectl_reads_it(monkeypatch, server, environment, expected):
    assert chosen(monkeypatch, server, environment) == expected


@pytest.mark.parametrize(
    ("server", "no_proxy", "direct"),
    [
        (SERVER, "*", True),
        (SERVER, "a.test, API.cluster.test ,", True),
        (SERVER, "cluster.test", True),
        (SERVER, ".cluster.test", True),
        (SERVER, "*.cluster.test", True),
        (SERVER, f".{NAME}", False),
        (SERVER, "luster.test", False),
        (SERVER, f"{NAME}:443", True),
        (SERVER, f"{NAME}:6443", False),
        (SERVER, "[,a:b,,", False),
        ("https://192.0.2.1", "192.0.2.0/24", True),
        ("https://192.0.2.1", "192.0.2.128/25", False),
        ("https://192.0.2.1:6443", "192.0.2.1:6443", True),
        ("https://[2001:db8::1]", "2001:db8::/32", True),
        ("https://[2001:db8::1]", "[2001:db8::1]:443", True),
    ],
)
def test_no_proxy_exempts_a_server(monkeypatch, server, no_proxy, direct):
    environment = {"HTTPS_PROXY": PROXY, "no_proxy": no_proxy}

    assert chosen(monkeypatch, server, environment) == (None if direct else PROXY)


def test_the_kubeconfigs_proxy_wins_over_the_environment_and_over_loopback(monkeypatch):
    assert chosen(monkeypatch, "https://127.0.0.1", {"HTTPS_PROXY": OTHER, "NO_PROXY": "*"}, PROXY) == PROXY


@contextmanager
def proxying(handler, cluster):
    with listening(handler) as proxy:
        proxy.upstream, proxy.seen = cluster.port, []
        yield f"127.0.0.1:{proxy.server_address[1]}", proxy.seen


@pytest.mark.parametrize("source", ["proxy-url", "HTTPS_PROXY"])
@pytest.mark.parametrize(
    ("handler", "prefix", "login"),
    [
        (HttpProxy, "http://", None),
        (HttpProxy, "http://me:p%40ss@", f"Basic {base64.b64encode(b'me:p@ss').decode()}"),
        (SocksProxy, "socks5://", None),
        (SocksProxy, "socks5://me:p%40ss@", ("me", "p@ss")),
    ],
)
def test_a_request_goes_through_the_proxy_which_resolves_the_name(
    cluster, monkeypatch, source, handler, prefix, login
):
    with proxying(handler, cluster) as (address, seen):
        monkeypatch.setenv("HTTPS_PROXY", prefix + address if source == "HTTPS_PROXY" else "")
        api = cluster.connect(server=SERVER, **{"proxy-url": source == "proxy-url" and prefix + address})

        assert list(api.list(NODE))
    assert seen == [(NAME, login)]
    assert "Proxy-Authorization" not in cluster.requests[0].headers


def test_all_proxy_is_ignored(cluster, monkeypatch):
    with proxying(SocksProxy, cluster) as (address, seen):
        monkeypatch.setenv("ALL_PROXY", f"socks5://{address}")

        assert list(cluster.connect().list(NODE))
    assert seen == []


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_a_proxy_that_hangs_up_is_named_without_its_password(cluster, scheme):
    with proxying(lambda *_: None, cluster) as (address, _), pytest.raises(ClusterError) as error:
        list(cluster.connect(**{"proxy-url": f"{scheme}://me:hunter2@{address}"}).list(NODE))

    assert f"through the proxy {scheme}://{address}" in str(error.value)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("url", ["ftp://me:hunter2@127.0.0.1", "http://", "http://me:hunter2", "http://["])
def test_a_proxy_url_that_kubectl_refuses_is_refused(cluster, url):
    with pytest.raises(ClusterError, match="proxy-url must be an http") as error:
        cluster.connect(**{"proxy-url": url})

    assert "hunter2" not in str(error.value)
