"""Which Secrets the webhook takes for its own."""

from datetime import UTC, datetime, timedelta
from unittest.mock import Mock

import msgspec
import pytest

from podspread.certs import keyring
from podspread.webhook.admission.certificates.ca_bundle import Published
from podspread.webhook.admission.certificates.sources import SharedSecret
from podspread.webhook.cluster.ownership import OUR_LABELS, NotOurs

NOW = datetime(2030, 1, 1, tzinfo=UTC)
PROFILE = keyring.Profile(host="podspread.tools.svc", lifetime=timedelta(90), ca_lifetime=timedelta(900))
DUE = keyring.dumps(keyring.new_keyring(PROFILE, now=NOW - timedelta(60)))
THEIR_PAIR = {key: DUE[key] for key in ("tls.crt", "tls.key")}


def refresh(api, labels, data):
    metadata = {"name": "keys", "namespace": "tools", "labels": labels}
    api.ensure.return_value = msgspec.json.encode({"metadata": metadata, "data": data})
    bundle = Mock(**{"read.return_value": Published()})
    SharedSecret(api, bundle, namespace="tools", name="keys", profile=PROFILE).refresh(Published(), now=NOW)


@pytest.mark.parametrize(("labels", "data"), [(OUR_LABELS, {}), (OUR_LABELS, {"version": b"1"}), ({}, DUE)])
def test_a_secret_with_our_label_or_our_keyring_is_written(labels, data):
    refresh(api := Mock(), labels, data)

    assert keyring.loads(api.update.call_args.args[1]["data"]).serving.expires > NOW + timedelta(89)


@pytest.mark.parametrize("data", [{}, THEIR_PAIR, {"version": b"1"}, {"version": b"7", "password": b"x"}])
def test_any_other_secret_is_named_and_left_as_it_is(data):
    api = Mock()
    with pytest.raises(NotOurs, match=r"Secret tools/keys lacks the label.*certs\.secretName"):
        refresh(api, {"app.kubernetes.io/managed-by": "Helm"}, data)

    api.update.assert_not_called()
