"""Which proxy kubectl would use to reach the API server.

The Kubernetes client decides otherwise: it reads ALL_PROXY, sends loopback addresses to a proxy, and lets
NO_PROXY override the kubeconfig.
"""

import os
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import SplitResult, urlsplit

from podspread.webhook.cluster.errors import ClusterError

_DEFAULT_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}


def proxy_for(server: str, *, proxy_url: str) -> SplitResult | None:
    """`proxy_url` is the kubeconfig's, and wins over the environment."""
    if proxy_url:
        return _parsed(proxy_url, source="proxy-url")
    target = urlsplit(server)
    name = "HTTPS_PROXY" if target.scheme == "https" else "HTTP_PROXY"
    if not (url := _variable(name)) or _is_direct(target):
        return None
    return _parsed(url if "://" in url else f"http://{url}", source=name)


def without_credentials(proxy: SplitResult) -> str:
    return f"{proxy.scheme}://{proxy.netloc.rpartition('@')[2]}"


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _parsed(url: str, *, source: str) -> SplitResult:
    """The error leaves the URL out, because it may contain a password."""
    with suppress(ValueError):
        proxy = urlsplit(url)
        if proxy.scheme in _DEFAULT_PORTS and proxy.hostname and _port(proxy):
            return proxy
    raise ClusterError(f"{source} must be an http://, https:// or socks5:// URL with a host")


def _port(url: SplitResult) -> int | None:
    return url.port or _DEFAULT_PORTS.get(url.scheme)


def _is_direct(target: SplitResult) -> bool:
    exemptions = ["127.0.0.0/8", "::1", *_variable("NO_PROXY").lower().split(",")]
    return target.hostname == "localhost" or any(_exempts(each.strip(), target) for each in exemptions)


def _exempts(entry: str, target: SplitResult) -> bool:
    """An entry of NO_PROXY is `*`, a CIDR range, or an address or domain with an optional port."""
    host = target.hostname or ""
    with suppress(ValueError):
        return entry == "*" or ip_address(host) in ip_network(entry, strict=False)
    with suppress(ValueError):
        exempt = urlsplit(f"//{entry.removeprefix('*')}")
        if (name := exempt.hostname) and exempt.port in (None, _port(target)):
            # With a leading dot, a domain stands for its subdomains only.
            return host == name or host.endswith(f".{name.removeprefix('.')}")
    return False
