"""Issues a certificate authority, and the serving certificates that it signs."""

from datetime import datetime, timedelta
from typing import cast

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from podspread.certs.key_pair import Pair

BACKDATING = timedelta(hours=1)  # The API server's clock may be behind ours.


def new_authority(*, lifetime: timedelta, now: datetime) -> Pair:
    key = ec.generate_private_key(ec.SECP256R1())
    # Old and new authorities share a bundle, and some clients try only the first one with a given name.
    name = _name(f"podspread CA {x509.random_serial_number() % 16**8:08x}")
    certificate = (
        _builder(name, key, now=now, expires=now + lifetime)
        .issuer_name(name)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(_usage(signs_certificates=True), critical=True)
        .sign(key, hashes.SHA256())
    )
    return _pair(certificate, key)


def new_serving(authority: Pair, *, host: str, lifetime: timedelta, now: datetime) -> Pair:
    """A certificate for `host`, which never outlives its authority."""
    key = ec.generate_private_key(ec.SECP256R1())
    signer = cast(ec.EllipticCurvePrivateKey, authority.key())
    expires = min(now + lifetime, authority.expires)
    # The host goes into the alternative names only: a common name holds 64 characters at most.
    certificate = (
        _builder(_name("podspread webhook"), key, now=now, expires=expires)
        .issuer_name(authority.certificate.subject)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(_usage(signs_certificates=False), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False
        )
        .sign(signer, hashes.SHA256())
    )
    return _pair(certificate, key)


def issued(pair: Pair) -> datetime:
    """When podspread issued this certificate."""
    return pair.certificate.not_valid_before_utc + BACKDATING


def _builder(
    subject: x509.Name, key: ec.EllipticCurvePrivateKey, *, now: datetime, expires: datetime
) -> x509.CertificateBuilder:
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - BACKDATING)
        .not_valid_after(expires)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _usage(*, signs_certificates: bool) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=signs_certificates,
        crl_sign=False,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )


def _pair(certificate: x509.Certificate, key: ec.EllipticCurvePrivateKey) -> Pair:
    return Pair((certificate,), key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
