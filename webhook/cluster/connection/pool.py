"""A pool of connections to the API server that trusts the certificates that kubectl trusts."""

import ssl
from typing import Any
from urllib.parse import SplitResult, unquote

import urllib3
from kubernetes.client import Configuration
from kubernetes.utils.keepalive import tcp_keepalive_socket_options
from urllib3.contrib.socks import SOCKSProxyManager

from podspread.webhook.cluster.connection.proxies import without_credentials

_CONNECTIONS = 32  # Each watch keeps one.


def connection_pool(settings: Configuration, proxy: SplitResult | None) -> urllib3.PoolManager:
    """Reads the certificate files now. Raises OSError if one is unusable."""
    tls = _tls_context(settings)
    options: dict[str, Any] = {
        "ssl_context": tls,
        "cert_reqs": tls.verify_mode,
        "server_hostname": settings.tls_server_name or None,
        "maxsize": _CONNECTIONS,
        "socket_options": tcp_keepalive_socket_options(),
    }
    if proxy is None:
        return urllib3.PoolManager(**options)
    url = without_credentials(proxy)
    user, password = unquote(proxy.username or ""), unquote(proxy.password or "")
    if proxy.scheme.startswith("socks5"):
        # kubectl lets the proxy resolve the server's name, which urllib3 calls socks5h.
        return SOCKSProxyManager(
            url.replace("socks5:", "socks5h:", 1), user or None, password or None, **options
        )
    login = urllib3.make_headers(proxy_basic_auth=f"{user}:{password}" if user else None)
    return urllib3.ProxyManager(url, proxy_headers=login, proxy_ssl_context=tls, **options)


def _tls_context(settings: Configuration) -> ssl.SSLContext:
    context = urllib3.util.create_urllib3_context(
        cert_reqs=ssl.CERT_REQUIRED if settings.verify_ssl else ssl.CERT_NONE
    )
    # From Python 3.13 the strict flag is on. It refuses certificates without key identifiers, which older
    # EKS and GKE clusters have. The chain, the dates and the name are checked without it.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # The cluster's CA may be an intermediate one.
    if not settings.verify_ssl:  # The kubeconfig asks for it, and kubectl does not warn either.
        urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
    elif settings.ssl_ca_cert:
        context.load_verify_locations(settings.ssl_ca_cert)
    else:
        context.load_default_certs()
    if settings.cert_file:
        context.load_cert_chain(settings.cert_file, settings.key_file, password="")  # Never prompt for one.
    return context
