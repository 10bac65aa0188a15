"""A healthy installation on the fake cluster, for tests to break."""

import json
from base64 import b64encode
from datetime import UTC, datetime, timedelta

import pytest

from podspread.certs.issue import new_authority
from podspread.certs.key_pair import to_pem
from podspread.policies import names
from podspread.webhook.cli import main
from podspread.webhook.cluster.api import Api
from podspread.webhook.cluster.ownership import OUR_LABELS
from podspread.webhook.cluster.pods.probe import PROBED_POD, Served
from tests.sandbox import objects
from tests.webhook.reconciler.fake_api import status
from tests.webhook.reconciler.fake_cluster import HOME
from tests.webhook.reconciler.world import HOUR, VirtualRuntime

DAY = 24 * HOUR
HOST = "podspread.podspread.svc"


def labels(component, name="podspread"):
    return {"podspread.dev/installation": name, "app.kubernetes.io/component": component}


def is_probe(request):
    return request.path.endswith(f"/{PROBED_POD}/eviction")


class Installed:
    def __init__(self, world, monkeypatch, capsys):
        self._monkeypatch, self._capsys = monkeypatch, capsys
        self.world, self.cluster = world, world.cluster
        self.answers = [names.PROBE_ANSWER, self.served(days=60)]
        self.configure("{}")
        self.register()
        self.renew()
        pod = objects.pod("reconciler", HOME, labels=labels("reconciler"), nodeName="elsewhere")
        self.cluster.create(pod | {"status": {"conditions": [objects.condition("Ready", True)]}})
        monkeypatch.setattr("podspread.webhook.cli.status.connect", lambda **_: Api(self.cluster))
        monkeypatch.setattr("podspread.webhook.cli.status.Runtime", lambda: VirtualRuntime(self.cluster))

    def served(self, *, days, lifetime=90, host=HOST):
        until = int(self.cluster.now + days * DAY)
        return str(Served(host, until - int(lifetime * DAY) - HOUR, until))

    def store(self, name, key, text, *, namespace=HOME, labels=None):
        metadata = {"name": name, "namespace": namespace, "labels": OUR_LABELS if labels is None else labels}
        self.cluster.create({"kind": "ConfigMap", "metadata": metadata, "data": {key: text}})

    def configure(self, text, namespace=HOME):
        self.store("podspread-config", "config.yaml", text, namespace=namespace, labels=labels("config"))

    def register(self, name="podspread", *, namespace=HOME, days=1000, bundle=None):
        issued = datetime.fromtimestamp(self.cluster.now, UTC) + timedelta(days=days - 1825)
        pem = to_pem(new_authority(lifetime=timedelta(days=1825), now=issued).chain)
        encoded = b64encode(pem if bundle is None else bundle).decode()
        entry = {"name": "label.podspread.dev", "clientConfig": {"service": {"namespace": namespace}}}
        entry["clientConfig"]["caBundle"] = encoded
        metadata = {"name": name, "labels": labels("webhook", name)}
        self.cluster.create(
            {"kind": "MutatingWebhookConfiguration", "metadata": metadata, "webhooks": [entry]}
        )

    def renew(self, *, ago=1, holder="reconciler_0a1b2c3d", labels=OUR_LABELS):
        renewed = datetime.fromtimestamp(self.cluster.now - ago, UTC).isoformat()
        spec = {"holderIdentity": holder, "leaseDurationSeconds": 15, "renewTime": renewed}
        metadata = {"name": "podspread", "namespace": HOME, "labels": labels}
        self.cluster.create({"kind": "Lease", "metadata": metadata, "spec": spec})

    def remove(self, kind, name="podspread", namespace=HOME):
        self.cluster.remove(self.cluster.get(kind, name, namespace))

    def run(self, seconds, **options):
        self.world.run(seconds, **options)
        self.renew()

    def command(self, *arguments, exits, columns=80):
        answer = status(404, message=f'pods "{PROBED_POD}" not found', warnings=tuple(self.answers))
        self._monkeypatch.setenv("COLUMNS", str(columns))
        self._capsys.readouterr()
        with self.cluster.fault(is_probe, answer), pytest.raises(SystemExit) as ended:
            main(["status", *arguments])
        out, error = self._capsys.readouterr()
        assert ended.value.code == exits, out + error
        return error if exits == 2 else out

    def healthy(self, *arguments):
        return json.loads(self.command("-o", "json", *arguments, exits=0))

    def unhealthy(self, *arguments):
        return json.loads(self.command("-o", "json", *arguments, exits=1))

    def problem(self, *arguments):
        """The only one, with its advice."""
        [problem] = self.unhealthy(*arguments)["problems"]
        assert problem["advice"]
        return f"{problem['message']}. {problem['advice']}"
