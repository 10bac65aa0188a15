"""Where the newest certificate comes from: a Secret that the replicas manage, or mounted files."""

from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from podspread.certs import keyring
from podspread.certs.key_pair import CertificateError, Certificates, Pair, read_certificates, read_pair
from podspread.certs.keyring import Keyring, NewerFormatError, Profile
from podspread.certs.rotation import MountedTrust
from podspread.webhook.admission.certificates.ca_bundle import CaBundle, Published
from podspread.webhook.admission.server.tls import server_context
from podspread.webhook.cluster.api import Api, read_as
from podspread.webhook.cluster.kinds import SECRET
from podspread.webhook.cluster.ownership import NotOurs, is_ours
from podspread.webhook.cluster.watch import watch_one
from podspread.webhook.logs import log


class _Secret(msgspec.Struct):
    metadata: dict[str, Any]
    type: str = "Opaque"
    data: dict[str, bytes] = {}


class SharedSecret:
    """The Secret is the only truth. Replicas race to write it, and the losers read what the winner wrote."""

    def __init__(self, api: Api, bundle: CaBundle, *, namespace: str, name: str, profile: Profile) -> None:
        self._api, self._bundle, self._profile = api, bundle, profile
        self._namespace, self._name = namespace, name
        self._keyring: Keyring | None = None
        self._changes, self._changes_read = 0, 0
        self.newest: Pair | None = None

    def start(self, wake: Callable[[], None]) -> None:
        """Begin to call `wake` when there may be something for `refresh` to do."""

        def seen(_: object) -> None:
            self._changes += 1
            wake()

        watch_one(self._api, SECRET, self._name, namespace=self._namespace, decode=bytes, seen=seen).start()

    def refresh(self, published: Published, *, now: datetime) -> None:
        """Update `newest` and the caBundle. Called often, so it asks nothing of the cluster without cause."""
        changes = self._changes
        if changes == self._changes_read and self._is_in_order(published, now):
            return
        # Read in this order, a replica with an outdated keyring cannot overwrite a newer caBundle.
        published = self._bundle.read()
        self._keyring = self._settle(published, now)
        self.newest = self._keyring.serving
        self._bundle.write(self._keyring.bundle, over=published)
        self._changes_read = changes

    def _is_in_order(self, published: Published, now: datetime) -> bool:
        if self._keyring is None or keyring.renewed(self._keyring, self._profile, now=now) != self._keyring:
            return False
        return not published.differing_from(self._keyring.bundle)

    def _settle(self, published: Published, now: datetime) -> Keyring:
        """A Secret is ours if it has our label, or holds a keyring that we wrote."""
        stored = self._api.ensure(SECRET, self._name, namespace=self._namespace)
        secret = read_as(_Secret, stored)
        try:
            found = keyring.loads(secret.data)
        except (NewerFormatError, CertificateError) as error:
            if not is_ours(stored):
                raise NotOurs(SECRET, stored) from None
            if isinstance(error, NewerFormatError):
                raise CertificateError(
                    f"a later podspread wrote the Secret {self._name}: {error}. After a rollback, delete it."
                ) from error
            trusted = (*(self._keyring.bundle if self._keyring else ()), *published.authorities)
            return self._write(
                secret, keyring.new_keyring(self._profile, trusted=trusted, now=now), str(error)
            )
        wanted = keyring.renewed(found, self._profile, now=now)
        return found if wanted == found else self._write(secret, wanted, "renewal was due")

    def _write(self, secret: _Secret, ring: Keyring, cause: str) -> Keyring:
        body = {"metadata": secret.metadata, "type": secret.type, "data": keyring.dumps(ring)}
        self._api.update(SECRET, body)
        log("secret written", secret=self._name, cause=cause, expires=ring.serving.expires)
        return ring


class MountedFiles:
    """Someone else issues the certificate. Given `ca` and `bundle`, we publish the authority as well."""

    def __init__(
        self, *, cert: Path, key: Path, ca: Path | None = None, bundle: CaBundle | None = None
    ) -> None:
        self._cert, self._key, self._ca, self._bundle = cert, key, ca, bundle
        self._trust = MountedTrust()
        self._contents: tuple[bytes, bytes, bytes] | None = None
        self._authorities: Certificates = ()
        self.newest: Pair | None = None
        self._load()

    def start(self, wake: Callable[[], None]) -> None:
        """Reading three small files at each refresh is simpler than being told."""

    def refresh(self, published: Published, *, now: datetime) -> None:
        try:
            self._load()
        finally:  # The last good authority is still worth publishing.
            if self._bundle and self._authorities:
                wanted = self._trust.wanted(self._authorities, published.authorities, now=now)
                self._bundle.write(wanted, over=published)

    def _load(self) -> None:
        contents = chain, key, ca = _read(self._cert), _read(self._key), _read(self._ca) if self._ca else b""
        if contents == self._contents:
            return
        if self._ca and not read_certificates(ca):
            raise CertificateError(
                f"{self._ca} holds no PEM certificate. It must hold the issuing authority."
            )
        try:
            pair = read_pair(chain, key)
            server_context(pair)
        except CertificateError as error:
            raise CertificateError(f"cannot serve {self._cert} with {self._key}: {error}.") from error
        self._contents, self._authorities, self.newest = contents, read_certificates(ca), pair


Source = SharedSecret | MountedFiles


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise CertificateError(f"cannot read {path}: {error.strerror}.") from error
