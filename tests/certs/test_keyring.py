"""The shared keyring, on a virtual clock. cryptography's own path validation judges what it issues."""

from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.x509.verification import PolicyBuilder, Store
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from podspread.certs import keyring
from podspread.certs.key_pair import CertificateError
from podspread.certs.keyring import NewerFormatError, Profile, new_keyring, renewed

NOW = datetime(2030, 1, 1, tzinfo=UTC)
DAY = timedelta(days=1)
PROFILE = Profile(host="podspread.podspread.svc", lifetime=90 * DAY, ca_lifetime=400 * DAY)
RING = new_keyring(PROFILE, now=NOW)
STORED = keyring.dumps(RING)
OTHER = keyring.dumps(new_keyring(PROFILE, now=NOW))


def verified_issuer(pair, bundle, *, now, host=PROFILE.host):
    verifier = PolicyBuilder().store(Store(list(bundle))).time(now).build_server_verifier(x509.DNSName(host))
    return verifier.verify(pair.certificate, [])[-1]


@pytest.mark.parametrize("clock_error", [timedelta(minutes=-30), timedelta(0), 89 * DAY])
def test_a_client_accepts_a_new_certificate_even_if_its_clock_is_behind(clock_error):
    assert verified_issuer(RING.serving, RING.bundle, now=NOW + clock_error) == RING.authority.certificate


def test_the_longest_service_name_fits():
    host = f"{'n' * 63}.{'s' * 63}.svc"
    ring = new_keyring(replace(PROFILE, host=host), now=NOW)
    assert verified_issuer(ring.serving, ring.bundle, now=NOW, host=host)


@pytest.mark.parametrize(
    ("profile", "later", "new_serving", "new_authority"),
    [
        pytest.param(PROFILE, 44 * DAY, False, False, id="before half of its life"),
        pytest.param(PROFILE, 45 * DAY, True, False, id="at half of its life"),
        pytest.param(PROFILE, 200 * DAY, True, True, id="at half of the authority's life"),
        pytest.param(PROFILE, 900 * DAY, True, True, id="long after both expired"),
        pytest.param(PROFILE, -DAY, True, True, id="issued by a clock that was far ahead"),
        pytest.param(replace(PROFILE, host="other.podspread.svc"), DAY, True, False, id="another host"),
        pytest.param(replace(PROFILE, lifetime=DAY), timedelta(0), True, False, id="a shorter lifetime"),
        pytest.param(replace(PROFILE, lifetime=180 * DAY), DAY, False, False, id="a longer lifetime"),
    ],
)
def test_only_what_is_due_is_renewed(profile, later, new_serving, new_authority):
    now = NOW + later
    ring = renewed(RING, profile, now=now)
    assert (ring.serving != RING.serving, ring.authority != RING.authority) == (new_serving, new_authority)
    assert (ring != RING) == new_serving
    assert renewed(ring, profile, now=now) == ring
    assert verified_issuer(ring.serving, ring.bundle, now=now, host=profile.host)


def test_a_certificate_never_outlives_its_authority():
    ring = new_keyring(replace(PROFILE, ca_lifetime=DAY), now=NOW)
    assert ring.serving.expires == ring.authority.expires == NOW + DAY


def test_the_old_authority_is_trusted_for_an_hour_after_it_is_replaced():
    before = renewed(RING, PROFILE, now=NOW + 190 * DAY)
    now = NOW + 200 * DAY
    after = renewed(before, PROFILE, now=now)

    almost = now + timedelta(minutes=59)
    assert verified_issuer(before.serving, renewed(after, PROFILE, now=almost).bundle, now=almost)
    assert renewed(after, PROFILE, now=now + timedelta(hours=1)).bundle == (after.authority.certificate,)


def test_a_secret_that_is_deleted_again_and_again_does_not_grow_the_bundle_for_ever():
    ring = RING
    for _ in range(20):
        ring = new_keyring(PROFILE, trusted=ring.bundle, now=NOW)
    assert len(ring.bundle) == 9


def test_what_is_stored_reads_back():
    ring = renewed(RING, PROFILE, now=NOW + 200 * DAY)
    assert keyring.loads(keyring.dumps(ring)) == ring


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({}, "it is empty"),
        (STORED | {"version": b"one"}, "no format version"),
        (STORED | {"ca.crt": b"garbage"}, "not a PEM certificate"),
        (STORED | {"tls.key": b""}, "not an unencrypted PEM private key"),
        (STORED | {"tls.key": OTHER["tls.key"]}, "does not belong"),
        (STORED | {"tls.key": OTHER["tls.key"], "tls.crt": OTHER["tls.crt"]}, "has not signed"),
    ],
)
def test_a_garbled_secret_is_refused_with_its_cause(data, cause):
    with pytest.raises(CertificateError, match=cause):
        keyring.loads(data)


def test_a_later_format_is_used_if_it_can_be_read_and_otherwise_left_alone():
    assert keyring.loads(STORED | {"version": b"2"}) == RING
    with pytest.raises(NewerFormatError):
        keyring.loads({"version": b"2", "keyring.json": b"{}"})


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(key=st.sampled_from(sorted(STORED)), at=st.integers(0, 700), letter=st.sampled_from(b"Aa0/+=\n\xff"))
def test_a_secret_with_one_wrong_byte_is_refused_or_can_be_renewed(key, at, letter):
    at %= len(STORED[key])
    try:
        ring = keyring.loads(STORED | {key: STORED[key][:at] + bytes([letter]) + STORED[key][at + 1 :]})
    except CertificateError:
        return
    ring = renewed(ring, PROFILE, now=NOW)
    assert renewed(ring, PROFILE, now=NOW) == ring


def test_a_key_is_never_printed():
    assert "PRIVATE" not in repr(RING)
