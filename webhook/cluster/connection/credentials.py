"""Finding the cluster as kubectl does. The Kubernetes client only reads the credentials for us.

Importing the client costs half a second and 30 MB, so only `connect` imports this module.
"""

import os
import threading

from kubernetes.client import Configuration
from kubernetes.config import load_incluster_config

from podspread.webhook.cluster.connection import kubeconfig as kubeconfigs
from podspread.webhook.cluster.connection.kubeconfig import User, explained
from podspread.webhook.cluster.connection.pool import connection_pool
from podspread.webhook.cluster.connection.proxies import proxy_for, without_credentials
from podspread.webhook.cluster.errors import ClusterError


class Credentials:
    """Where the API server is, and how to prove who we are. Safe to share between threads."""

    def __init__(self, *, kubeconfig: str | None, context: str | None) -> None:
        self._paths, self._context = kubeconfigs.find(kubeconfig), context
        if not self._paths and (context or "KUBERNETES_SERVICE_HOST" not in os.environ):
            raise ClusterError(
                f"no cluster to talk to: there is no kubeconfig at {kubeconfigs.default_paths()}. "
                "Name one with --kubeconfig or KUBECONFIG."
            )
        self._source = f"the kubeconfig {self._paths}" if self._paths else "the pod's service account"
        self._lock = threading.Lock()
        self.reload()

    def reload(self) -> None:
        """Reads everything again: the client renews only tokens that say when they expire."""
        with self._lock:
            settings, user = Configuration(proxy=""), User()  # With None, it would read the environment.
            with explained(self._source):
                if self._paths:
                    user = kubeconfigs.load(self._paths, self._context, settings)
                else:
                    load_incluster_config(settings)
            with explained(f"the proxy settings for {settings.host}"):
                proxy = proxy_for(settings.host, proxy_url=settings.proxy)
            with explained(f"the certificates of {self._source}"):
                self.pool = connection_pool(settings, proxy)
            self._settings, self._user = settings, user
            self.host: str = settings.host
            self.route = f"{self.host} through the proxy {without_credentials(proxy)}" if proxy else self.host

    def headers(self) -> list[tuple[str, str]]:
        with self._lock, explained(self._source):
            token = self._settings.get_api_key_with_prefix("BearerToken")
            authorization = [("Authorization", token.strip())] if token else []
            return authorization + self._user.impersonation_headers()
