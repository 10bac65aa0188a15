"""Assembles the webhook process from its app, cache, certificates and servers."""

import threading
from typing import NoReturn

from podspread.policies.config.schema import Config
from podspread.webhook.admission.app import create_app
from podspread.webhook.admission.cache import AdmissionCache
from podspread.webhook.admission.certificates.reloader import CertificateReloader
from podspread.webhook.admission.evictions import RecentEvictions
from podspread.webhook.admission.handler import AdmissionHandler
from podspread.webhook.admission.metrics import Metrics
from podspread.webhook.admission.server.application import Server
from podspread.webhook.logs import log
from podspread.webhook.metrics_server import StatusServer, listen


def run_webhook(
    config: Config,
    cache: AdmissionCache,
    certificates: CertificateReloader,
    *,
    port: int,
    metrics_port: int | None,
    drain: float,
) -> NoReturn:
    """Binds its ports before the worker starts, so that a port in use fails the command."""
    metrics, draining, evictions = Metrics(config), threading.Event(), RecentEvictions()
    metrics.gauge(
        "podspread_certificate_expiry_timestamp_seconds",
        "When the certificate being served expires; 0 while there is none.",
        certificates.expiry,
    )
    metrics.gauge(
        "podspread_admission_nodes",
        "The nodes that this replica knows of.",
        lambda: len(cache.facts().nodes or ()),
    )
    listener, status = listen(port), None
    port = listener.getsockname()[1]

    def ready() -> bool:
        return not draining.is_set() and certificates.ready() and cache.ready()

    if metrics_port is not None:
        status = StatusServer(
            port=metrics_port,
            metrics=metrics.render,
            ready=ready,
            knows_move=cache.steering.knows,
            evictions=evictions.pods,
        )

    def start() -> None:
        cache.start()
        certificates.start()
        if status:
            status.start()
        log("serving", port=port, metricsPort=status and status.port, mode=config.mode)

    app = create_app(AdmissionHandler(config, cache, metrics), metrics, certificates.served, evictions.note)
    Server(app, listener, tls=lambda: certificates.context, start=start, drain=drain, draining=draining).run()
