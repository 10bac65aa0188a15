"""The loop that keeps one replica serving a certificate that the API server accepts."""

import threading
import time
import traceback
from datetime import UTC, datetime

from podspread.certs.key_pair import CertificateError, Pair
from podspread.certs.rotation import Handover
from podspread.policies.backoff import Backoff
from podspread.webhook.admission.certificates.ca_bundle import CaBundle, Published
from podspread.webhook.admission.certificates.sources import Source
from podspread.webhook.admission.server.tls import server_context
from podspread.webhook.cluster.api import ApiError, ClusterError
from podspread.webhook.cluster.pods.probe import Served
from podspread.webhook.logs import log

_TICK = 0.5


class CertificateReloader:
    """Without a `bundle` there is no API server to wait for, and the newest certificate is served at once."""

    def __init__(self, source: Source, *, bundle: CaBundle | None = None, host: str = "") -> None:
        self._source, self._bundle, self._host = source, bundle, host
        self._handover = Handover(host)
        self._published = Published()
        self._woken = threading.Event()
        self._pauses, self._retry_at = Backoff(longest=4).pauses(), 0.0
        self._last_failure = ""
        self._serving = source.newest
        self.context = server_context(self._serving)

    def start(self) -> None:
        if self._bundle:
            self._bundle.watch(self._see).start()
        self._source.start(self._woken.set)
        threading.Thread(target=self._run, name="certificates", daemon=True).start()

    def ready(self) -> bool:
        return self._bundle is None or self._handover.ready(datetime.now(UTC))

    def expiry(self) -> float:
        """When the certificate being served expires, as a Unix time. Zero while there is none."""
        return self._serving.expires.timestamp() if self._serving else 0

    def served(self) -> Served | None:
        """What `podspread status` is told, so that it need not read the Secret."""
        pair = self._serving
        if not (pair and self._host):
            return None
        since = pair.certificate.not_valid_before_utc
        return Served(self._host, int(since.timestamp()), int(pair.expires.timestamp()))

    def _see(self, published: Published) -> None:
        self._published = published
        self._woken.set()

    def _run(self) -> None:
        while True:
            self._woken.clear()
            try:
                if time.monotonic() >= self._retry_at:
                    self._refresh()
                if newest := self._source.newest:
                    self._serve(self._choose(newest))
            except Exception:  # Were this thread to end, the certificate would expire unnoticed.
                self._fail(traceback.format_exc())
            self._woken.wait(_TICK)

    def _refresh(self) -> None:
        try:
            self._source.refresh(self._published, now=datetime.now(UTC))
        except (ClusterError, CertificateError) as error:
            if isinstance(error, ApiError) and error.status == 409:
                return  # Another replica was faster, and a watch is about to say so.
            self._fail(str(error), retry_after=error.retry_after if isinstance(error, ApiError) else 0)
        else:
            self._pauses = Backoff(longest=4).pauses()
            self._last_failure = ""

    def _fail(self, message: str, *, retry_after: float = 0) -> None:
        self._retry_at = time.monotonic() + max(next(self._pauses), retry_after)
        if message != self._last_failure:
            log("certificate not refreshed", level="warning", error=message)
        self._last_failure = message

    def _choose(self, newest: Pair) -> Pair:
        if self._bundle is None:
            return newest
        handover, before = self._handover, self._handover.objection
        handover.advance(newest, self._published.bundles, now=datetime.now(UTC))
        if handover.objection != before and handover.objection:
            log("certificate not trusted", level="warning", cause=handover.objection)
        elif handover.objection != before:
            log("certificate trusted")
        return handover.serving or newest

    def _serve(self, pair: Pair) -> None:
        if pair != self._serving:
            self.context, self._serving = server_context(pair), pair
            log("certificate loaded", serial=f"{pair.certificate.serial_number:x}", expires=pair.expires)
