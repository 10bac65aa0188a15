"""The real programs that the sandbox runs, each installed from conda-forge when first needed.

`python -m tests.sandbox.tools NAME [VERSION]` prints the path of one.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

# For each package, the versions that tests ask for and the releases they mean. The first is the default.
_KUBERNETES = {"1.34": "1.34.3", "1.29": "1.29.4"}
RELEASES = {
    "kubernetes-server": _KUBERNETES,
    "kubernetes-client": _KUBERNETES,
    "kubernetes-helm": {"4": "4.2.0", "3": "3.19.0"},
    "etcd": {"3.4": "3.4.16"},
    "prometheus": {"2": "2.34.0"},
    "python": {"3.13": "3.13.16"},
    "actionlint": {"1": "1.7.12"},
    "shellcheck": {"0": "0.11.0"},
}
PACKAGES = {
    "actionlint": "actionlint",
    "etcd": "etcd",
    "helm": "kubernetes-helm",
    "kube-apiserver": "kubernetes-server",
    "kube-controller-manager": "kubernetes-server",
    "kube-scheduler": "kubernetes-server",
    "kubeadm": "kubernetes-server",
    "kubectl": "kubernetes-client",
    "prometheus": "prometheus",
    "python": "python",
    "shellcheck": "shellcheck",
}

# These need a system's libraries and fonts, so they come from PATH. `.ci/run` installs the Debian packages.
_FROM_THE_SYSTEM = {"chromium": "chromium", "pdftotext": "poppler-utils"}

_CONDA_FORGE = Path(__file__).with_name("conda_forge.py")

# These Go programs use less CPU with fewer garbage collections and with no idle threads.
FRUGAL_GO = {"GOGC": "400", "GOMAXPROCS": "1"}


def tool(name: str, version: str | None = None) -> Path:
    """The path of a program, such as `tool("helm", "3")`."""
    if name == "promtool":
        return _promtool()
    if name in _FROM_THE_SYSTEM:
        return _on_path(name)
    package, release = _pinned(name, version)
    prefix = _cache() / f"{package}-{release}"
    install = [sys.executable, "-P", _CONDA_FORGE, f"{package} =={release}", prefix, _cache()]
    _install_once(prefix, lambda: subprocess.run(install, check=True))
    return prefix / "bin" / name


def python_with(requirements: list[str], version: str) -> Path:
    """The interpreter of a virtual environment that has exactly these packages."""
    base = tool("python", version)
    prefix = _cache() / f"venv-{hashlib.sha256(repr((base, requirements)).encode()).hexdigest()[:12]}"
    python = prefix / "bin" / "python"

    def install() -> None:
        subprocess.run([base, "-m", "venv", "--without-pip", prefix], check=True)
        pip = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet"]
        subprocess.run([*pip, "--no-deps", "--no-compile", *requirements], check=True)

    _install_once(prefix, install)
    return python


def _pinned(name: str, version: str | None) -> tuple[str, str]:
    if name not in PACKAGES:
        raise LookupError(f"the sandbox has no tool {name!r}; choose from {', '.join(PACKAGES)}, promtool")
    releases = RELEASES[PACKAGES[name]]
    if version is not None and version not in releases:
        raise LookupError(f"the sandbox has no {name} {version}; choose from {', '.join(releases)}")
    return PACKAGES[name], releases[version or next(iter(releases))]


def _cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "podspread-sandbox"


def _install_once(prefix: Path, install: Callable[[], None]) -> None:
    if (prefix / "installed").exists():
        return
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with (prefix.parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if (prefix / "installed").exists():
            return
        print(f"Installing {prefix.name} into {prefix.parent}", file=sys.stderr)
        shutil.rmtree(prefix, ignore_errors=True)  # What an interrupted install left.
        install()
        (prefix / "installed").touch()


def _on_path(name: str) -> Path:
    if not (found := shutil.which(name)):
        raise LookupError(
            f"{name} is not on PATH; install it, as with `apt install {_FROM_THE_SYSTEM[name]}`"
        )
    return Path(found)


def _promtool() -> Path:
    """conda-forge's Prometheus has no promtool, so use the one on PATH, or download Debian's."""
    if found := shutil.which("promtool"):
        return Path(found)
    if not shutil.which("apt-get"):
        raise LookupError("promtool is not on PATH; install your distribution's Prometheus package")
    prefix = _cache() / "promtool"
    # Before Debian 13 it is part of the package `prometheus`.
    _install_once(prefix, lambda: _unpack_with_apt("?exact-name(promtool)|?exact-name(prometheus)", prefix))
    return prefix / "usr" / "bin" / "promtool"


def _unpack_with_apt(pattern: str, prefix: Path) -> None:
    """With package lists of our own, apt needs no root and changes nothing in the system."""
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "partial").mkdir()
        apt = ["apt-get", "-qq", "-o", f"Dir::State::Lists={folder}", "-o", f"Dir::Cache={folder}"]
        for words in (["update"], ["download", pattern]):
            subprocess.run([*apt, *words], cwd=folder, stdout=subprocess.DEVNULL, check=True)
        for archive in Path(folder).glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", archive, prefix], check=True)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit("usage: python -m tests.sandbox.tools NAME [VERSION]")
    try:
        print(tool(*sys.argv[1:]))
    except LookupError as error:
        sys.exit(str(error))
