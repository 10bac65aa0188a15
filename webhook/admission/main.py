"""Assembles the webhook process from its app, cache, certificates and servers."""

import threading
from typing import NoReturn

from podspread.policies.config.schema import Config
from podspread.webhook.admission.app import create_app
from podspread.webhook.admission.cache import ClusterCache
from podspread.webhook.admission.certificates.reloader import CertificateReloader
from podspread.webhook.admission.handler import AdmissionHandler
from podspread.webhook.admission.metrics import Metrics
from podspread.webhook.admission.server.application import Server
from podspread.webhook.logs import log
from podspread.webhook.metrics_server import StatusServer, listen


class WebhookServer:
    """Binds its ports in the constructor, so that a port in use fails the command and not a worker."""

    def __init__(
        self,
        config: Config,
        cache: ClusterCache,
        certificates: CertificateReloader,
        *,
        port: int,
        metrics_port: int | None,
    ) -> None:
        self._config, self._cache, self._certificates = config, cache, certificates
        self._draining = threading.Event()
        self._metrics = self._create_metrics()
        self._listener = listen(port)
        self._port = self._listener.getsockname()[1]
        self._status = None if metrics_port is None else self._status_server(metrics_port)

    def run(self, *, drain: float) -> NoReturn:
        handler = AdmissionHandler(self._config, self._cache, self._metrics)
        Server(
            create_app(handler, self._metrics, self._certificates.served),
            self._listener,
            tls=lambda: self._certificates.context,
            start=self._start,
            drain=drain,
            draining=self._draining,
        ).run()

    def _start(self) -> None:
        self._cache.start()
        self._certificates.start()
        if self._status:
            self._status.start()
        log(
            "serving", port=self._port, metricsPort=self._status and self._status.port, mode=self._config.mode
        )

    def _ready(self) -> bool:
        return not self._draining.is_set() and self._certificates.ready() and self._cache.ready()

    def _status_server(self, port: int) -> StatusServer:
        knows = self._cache.steering.knows
        return StatusServer(port=port, metrics=self._metrics.render, ready=self._ready, knows_move=knows)

    def _create_metrics(self) -> Metrics:
        metrics = Metrics(self._config)
        metrics.gauge(
            "podspread_certificate_expiry_timestamp_seconds",
            "When the certificate being served expires; 0 while there is none.",
            lambda: self._certificates.expiry() or 0,
        )
        metrics.gauge(
            "podspread_admission_nodes",
            "The nodes that this replica knows of.",
            lambda: len(self._cache.facts().nodes or ()),
        )
        return metrics
