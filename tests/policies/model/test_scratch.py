import json

import pytest

from podspread.policies import kinds
from podspread.policies.formats.redaction import redacted
from podspread.policies.model.decoding.decode import decode
from tests.builders import container, named


def pod_json(name, path=None, *, where="containers", sidecar=False, token="abcde", **mount):
    mounts = [{"name": f"kube-api-access-{token}", "mountPath": "/var/run/secrets/token"}]
    mounts += [{"name": name, "mountPath": path} | mount] if path else []
    spec = {"containers": [container()], "volumes": [{"name": name, "emptyDir": {}}]}
    spec[where] = [container("user", sidecar=sidecar) | {"volumeMounts": mounts}]
    return json.dumps(named("v1", "Pod", "web", "shop", spec=spec)).encode()


@pytest.mark.parametrize(
    ("name", "path", "options", "is_data"),
    [
        ("data", "/data", {}, True),
        ("cache", "/data", {}, True),
        ("cache", "/var/lib/redis", {}, True),
        ("storage", "/var/lib/grafana", {}, True),
        ("files", "/srv/www", {}, True),
        ("work", "/tmp/uploads", {}, True),
        ("buffer", "/var/log/fluentd-buffers", {}, True),
        ("backup", "/tmp/backup", {}, True),
        ("pgdata", "/run/pgdata", {}, True),
        ("kuma-data", "/app/data", {}, True),
        ("kuma-sidecar-tmp", "/tmp", {}, False),
        ("data", "/tmp/", {}, False),
        ("files", "/var/run/argocd", {}, False),
        ("nginx", "/var/cache/nginx", {}, False),
        ("empty-dir", "/opt/bitnami/nginx/conf", {}, False),
        ("istio-data", "/var/lib/istio/data", {}, False),
        ("data", "/data", {"readOnly": True}, False),
        ("data", "/data", {"where": "initContainers"}, False),
        ("data", "/data", {"where": "initContainers", "sidecar": True}, True),
        # An older dump has only the names.
        ("tmp", None, {}, False),
        ("nginx-cache", None, {}, False),
        ("istio-data", None, {}, False),
        ("cache-data", None, {}, True),
        ("template", None, {}, True),
    ],
)
def test_an_empty_dir_holds_data_unless_it_shows_itself_to_be_scratch(name, path, options, is_data):
    whole = pod_json(name, path, **options)
    for form in (whole, redacted(kinds.POD, whole)):
        assert decode(kinds.POD, form).volumes.data_dirs == ((name,) if is_data else ())


def test_siblings_share_their_spec_although_their_tokens_have_other_names():
    first, second = (decode(kinds.POD, pod_json("data", "/data", token=it)) for it in ("abcde", "fghij"))
    assert first.spec is second.spec
    assert first.volumes is second.volumes


def test_a_dump_has_the_paths_of_empty_dirs_and_no_others():
    dumped = redacted(kinds.POD, pod_json("data", "/data"))
    assert b"/data" in dumped
    assert b"/var/run/secrets" not in dumped
