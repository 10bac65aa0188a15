"""Loading a kubeconfig through the Kubernetes client, corrected where it differs from kubectl."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import msgspec
from kubernetes.client import Configuration
from kubernetes.config import ConfigException
from kubernetes.config.dateutil import parse_rfc3339
from kubernetes.config.exec_provider import ExecProvider
from kubernetes.config.kube_config import FileOrData, KubeConfigLoader, KubeConfigMerger

from podspread.policies.model.decoding.wire import without_nulls
from podspread.webhook.cluster.errors import ClusterError


class User(msgspec.Struct, rename="kebab"):
    """The fields of a kubeconfig's user that the client does not read."""

    as_user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}

    def impersonation_headers(self) -> list[tuple[str, str]]:
        headers = [("User", self.as_user), ("Uid", self.as_uid)]
        headers += [("Group", group) for group in self.as_groups]
        for key, values in self.as_user_extra.items():
            headers += [(f"Extra-{quote(key, safe='')}", value) for value in values]
        # http.client writes a header as Latin-1, and the API server reads it as UTF-8.
        return [(f"Impersonate-{name}", text.encode().decode("latin-1")) for name, text in headers if text]

    def __post_init__(self) -> None:
        if not self.as_user and (self.as_uid or self.as_groups or self.as_user_extra):
            raise ValueError("as-uid, as-groups and as-user-extra need `as`, the user to impersonate")
        if any("\n" in text or "\r" in text for _, text in self.impersonation_headers()):
            raise ValueError("a name to impersonate contains a line break")


def default_paths() -> str:
    return os.environ.get("KUBECONFIG") or "~/.kube/config"


def find(given: str | None) -> str:
    """The kubeconfig files to merge, written as in KUBECONFIG. Empty if there is none."""
    if given and not os.path.exists(os.path.expanduser(given)):
        raise ClusterError(f"the kubeconfig {given} does not exist. Check --kubeconfig.")
    paths = (Path(os.path.expanduser(path)) for path in (given or default_paths()).split(os.pathsep))
    return (
        os.pathsep.join(str(path) for path in paths if path.is_file() and path.stat().st_size) or given or ""
    )


def load(paths: str, context: str | None, settings: Configuration) -> User:
    """Fills in `settings`, and runs the user's credential plugin if it has one. Call within `explained`."""
    merged = KubeConfigMerger(paths)
    # Of several files, kubectl obeys the first that names a context. The client would obey the last.
    named = filter(None, (file.get("current-context") for file in merged.config_files.values()))
    loader = _Loader(
        merged.config,
        context or next(named, None),
        config_base_path=None,
        config_persister=merged.save_changes,
    )
    user = msgspec.convert(without_nulls(loader._user.value) if loader._user else {}, User)
    loader.load_and_set(settings)
    return user


@contextmanager
def explained(source: str) -> Iterator[None]:
    """The client raises errors of every type."""
    try:
        yield
    except Exception as error:
        raise ClusterError(f"cannot use {source}: {' '.join(str(error).split())}") from error


class _Loader(KubeConfigLoader):  # type: ignore[misc]
    def _load_from_exec_plugin(self) -> bool:
        """The client's own only logs the failure of a credential plugin, and goes on without credentials."""
        if "exec" not in self._user:
            return False
        plugin = self._user["exec"]
        try:
            self._take(ExecProvider(plugin, self._get_base_path(self._cluster.path), self._cluster).run())
            return True
        except FileNotFoundError:
            cause = f" was not found. {plugin.safe_get('installHint') or ''}"
        except AttributeError:  # On a terminal the plugin keeps its stderr, which the client fails to quote.
            cause = " exited with an error; see its output above"
        except (ConfigException, OSError) as error:
            cause = f": {str(error).removeprefix('exec: ')}"
        raise ClusterError(f"its credential plugin failed: {plugin.safe_get('command')}{cause}")

    def _take(self, status: dict[str, str]) -> None:
        pair = "clientCertificateData", "clientKeyData"
        if "token" in status:
            self.token = f"Bearer {status['token']}"
        elif all(key in status for key in pair):
            files = (FileOrData(status, None, key, base64_file_content=False).as_file() for key in pair)
            self.cert_file, self.key_file = files
        else:
            raise ConfigException("missing token, or client certificate and key, in its output")
        if expiry := status.get("expirationTimestamp"):
            self.expiry = parse_rfc3339(expiry)
