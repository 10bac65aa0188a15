"""What the Dockerfile's steps and `pip install` give, away from the checkout and its editable install."""

import os
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from tests.e2e.main_job import MainJob
from tests.sandbox.cluster import own_cluster
from tests.sandbox.release import IMAGE_PYTHON, ROOT
from tests.sandbox.tools import python_with

ROOMS = ["certs", "policies", "webhook"]
COMMANDS = ["plan", "drill", "status", "mutate", "dump", "serve", "reconcile", "cleanup"]
# Compile a module once, when it is first imported. Most modules of the dependencies never are.
CACHE_BYTECODE = {"PIP_COMPILE": "false", "PYTHONDONTWRITEBYTECODE": ""}


def run(*command, cwd, **environment):
    environment = os.environ | CACHE_BYTECODE | environment
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def pip(*words, cwd):
    return run(sys.executable, "-m", "pip", "--disable-pip-version-check", *words, cwd=cwd)


def copy(source: Path, target: Path) -> None:
    if source.is_dir():
        shutil.copytree(source, target, ignore=shutil.ignore_patterns("__pycache__"))
    else:
        shutil.copy(source, target)


def source_files(root: Path) -> dict[str, bytes]:
    paths = [path for room in ROOMS for path in (root / room).rglob("*") if "__pycache__" not in path.parts]
    return {str(path.relative_to(root)): path.read_bytes() for path in paths if path.is_file()}


def installed_files(venv: Path) -> dict[str, bytes]:
    [package] = venv.glob("lib/*/site-packages/podspread")
    return source_files(package)


def build_steps() -> list[list[str]]:
    """The instructions of the Dockerfile's first stage, each with its arguments."""
    stage = (ROOT / "Dockerfile").read_text().replace("\\\n", "").split("\nFROM ")[1]
    return [line.split(maxsplit=1) for line in stage.splitlines() if line.startswith(("COPY ", "RUN "))]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """What .dockerignore lets into a build, uncommitted changes included, as a repository of its own."""
    folder = tmp_path_factory.mktemp("repository")
    for name in (line[1:] for line in (ROOT / ".dockerignore").read_text().split() if line[0] == "!"):
        copy(ROOT / name, folder / name)
    settings = ["user.name=Test", "user.email=test@example.invalid", "commit.gpgsign=false"]
    for words in (["init"], ["add", "."], ["commit", "--message", "Everything"]):
        run("git", *(word for it in settings for word in ("-c", it)), *words, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def venv(repository, tmp_path_factory):
    """The image's /opt/podspread. The other installs reuse it, so that the dependencies are fetched once."""
    folder, source = tmp_path_factory.mktemp("venv"), tmp_path_factory.mktemp("src")
    builder = python_with([f"pip=={version('pip')}"], IMAGE_PYTHON)
    path = os.pathsep.join([str(builder.parent), os.environ["PATH"]])
    for instruction, arguments in build_steps():
        if instruction == "RUN":
            script = arguments.replace("/opt/podspread", str(folder))
            run("sh", "-c", script, cwd=source, PATH=path)
            continue
        *names, target = arguments.split()
        for name in names:
            copy(repository / name, source / target)
    return folder


def check_complete(repository: Path, venv: Path) -> None:
    assert installed_files(venv) == source_files(repository)
    assert "No broken requirements" in pip("--python", venv / "bin" / "python", "check", cwd=venv)
    for command in COMMANDS:
        assert f"podspread {command}" in run(venv / "bin" / "podspread", command, "--help", cwd=venv)


def test_the_dockerfiles_steps_install_every_file_and_all_that_each_command_needs(repository, venv):
    check_complete(repository, venv)


def reinstall(source, venv: Path) -> None:
    target = ["--python", venv / "bin" / "python"]
    pip(*target, "uninstall", "--yes", "podspread", cwd=venv)
    pip(*target, "install", source, cwd=venv)


def test_an_install_from_git_is_as_complete(repository, venv):
    reinstall(f"git+{repository.as_uri()}", venv)

    check_complete(repository, venv)


def test_an_installed_wheel_does_the_main_job_and_uninstalls_on_kubernetes_1_29_with_helm_3(
    repository, venv, tmp_path
):
    """These are the oldest that podspread supports. test_main_job.py has the newest.

    The pods start as in a cluster: on the image's Python, and with a ServiceAccount's files.
    """
    pip("wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", tmp_path, repository, cwd=tmp_path)
    reinstall(next(tmp_path.glob("podspread-*.whl")), venv)
    assert installed_files(venv) == source_files(repository)

    with own_cluster("1.29") as cluster:
        assert cluster.api.call("GET", "/version")["minor"] == "29"
        job = MainJob(cluster)

        job.install(helm="3", executable=venv / "bin" / "podspread", in_cluster=True)
        job.wait_until_done()

        assert job.release.helm.run("version", "--short").startswith("v3.")
        assert run(venv / "bin" / "python", "--version", cwd=venv).startswith(f"Python {IMAGE_PYTHON}.")
        assert not [pod for pod in job.release.pods() if (pod.folder / "kubeconfig").exists()]
        job.check()
        job.release.uninstall()
        for kind in ("Secret", "ConfigMap", "Lease"):
            assert cluster.api.list(kind, job.release.namespace) == []
        assert cluster.api.list("MutatingWebhookConfiguration") == []
