"""The contents of the certificate Secret: the authority, the serving certificate and earlier authorities.

Each certificate is renewed halfway through its lifetime, so replicas have the other half to pick it up.
"""

from collections.abc import Mapping
from datetime import datetime, timedelta

import msgspec
from cryptography.hazmat.primitives.asymmetric import ec

from podspread.certs import trust
from podspread.certs.issue import issued, new_authority, new_serving
from podspread.certs.key_pair import (
    CertificateError,
    Certificates,
    Pair,
    read_certificates,
    read_pair,
    to_pem,
)

VERSION = 1
OVERLAP = timedelta(hours=1)  # How long earlier authorities stay trusted once there is a new one.
_MOST_RETIRED = 8


class NewerFormatError(Exception):
    """A newer podspread wrote the Secret. If we replaced it, the two versions would overwrite each other."""


class Profile(msgspec.Struct, frozen=True, kw_only=True):
    """The host name and the lifetimes of the certificates to issue."""

    host: str
    lifetime: timedelta
    ca_lifetime: timedelta


class Keyring(msgspec.Struct, frozen=True):
    authority: Pair
    serving: Pair
    retired: Certificates = ()

    @property
    def bundle(self) -> Certificates:
        """The authorities for the caBundle, newest first."""
        return (self.authority.certificate, *self.retired)


def new_keyring(profile: Profile, *, trusted: Certificates = (), now: datetime) -> Keyring:
    """Issue a new authority. The `trusted` ones stay for a while, as replicas may still depend on them."""
    authority = new_authority(lifetime=profile.ca_lifetime, now=now)
    serving = new_serving(authority, host=profile.host, lifetime=profile.lifetime, now=now)
    retired = tuple(old for old in dict.fromkeys(trusted) if trust.is_current(old, now))
    return Keyring(authority, serving, retired[:_MOST_RETIRED])


def renewed(keyring: Keyring, profile: Profile, *, now: datetime) -> Keyring:
    """Renew whatever is due. If nothing is, the result equals `keyring`."""
    if _needs_renewal(keyring.authority, profile.ca_lifetime, now):
        return new_keyring(profile, trusted=keyring.bundle, now=now)
    serving = keyring.serving
    is_ours = trust.is_for_host(serving.certificate, profile.host)
    if not is_ours or _needs_renewal(serving, profile.lifetime, now):
        serving = new_serving(keyring.authority, host=profile.host, lifetime=profile.lifetime, now=now)
    return Keyring(keyring.authority, serving, _still_trusted(keyring, now))


def dumps(keyring: Keyring) -> dict[str, bytes]:
    return {
        "version": b"%d" % VERSION,
        "ca.crt": to_pem(keyring.bundle),
        "ca.key": keyring.authority.key_pem,
        "tls.crt": to_pem(keyring.serving.chain),
        "tls.key": keyring.serving.key_pem,
    }


def loads(data: Mapping[str, bytes]) -> Keyring:
    """Raises CertificateError if the Secret should be replaced, and NewerFormatError if it must be kept."""
    version = data.get("version", b"")
    if not version.isdigit() or len(version) > 3:
        raise CertificateError("it has no format version" if data else "it is empty")
    try:
        return _read(data)
    except CertificateError as error:
        if int(version) > VERSION:
            raise NewerFormatError(
                f"it has format {int(version)}, and this podspread reads only {VERSION}"
            ) from error
        raise


def _read(data: Mapping[str, bytes]) -> Keyring:
    bundle = read_certificates(data.get("ca.crt", b""))
    authority = read_pair(to_pem(bundle[:1]), data.get("ca.key", b""))
    serving = read_pair(data.get("tls.crt", b""), data.get("tls.key", b""))
    if not isinstance(authority.key(), ec.EllipticCurvePrivateKey):
        raise CertificateError("its authority is not one that podspread made")
    if not trust.has_signed(authority.certificate, serving.certificate):
        raise CertificateError("its authority has not signed its certificate")
    return Keyring(authority, serving, bundle[1:])


def _needs_renewal(pair: Pair, lifetime: timedelta, now: datetime) -> bool:
    life = pair.expires - issued(pair)
    # Keep a lifetime that is too short, or old and new replicas would overwrite each other in an upgrade.
    too_long = life > lifetime + timedelta(seconds=1)
    return too_long or now >= pair.expires - life / 2 or not trust.is_current(pair.certificate, now)


def _still_trusted(keyring: Keyring, now: datetime) -> Certificates:
    if now >= issued(keyring.authority) + OVERLAP:
        return ()
    return tuple(old for old in keyring.retired if now < old.not_valid_after_utc)
