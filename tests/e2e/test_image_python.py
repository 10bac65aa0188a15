"""The connection tests again, on the image's Python. Its TLS defaults are stricter than those of 3.11."""

import os
import re
import subprocess

from tests.sandbox.release import IMAGE_PYTHON, ROOT
from tests.sandbox.tools import python_with


def test_the_connection_tests_pass_on_the_python_of_the_image(tmp_path):
    # Their lines are the same in both locks. gunicorn's parser may need a compiler, and is not used here.
    pinned = (ROOT / "requirements-dev.lock").read_text().splitlines()
    wanted = {*(ROOT / "requirements.lock").read_text().splitlines()}
    wanted |= {line for line in pinned if re.match("(pytest|pluggy|iniconfig|packaging|pygments)==", line)}
    python = python_with(sorted(line for line in wanted if not line.startswith("gunicorn")), IMAGE_PYTHON)
    (tmp_path / "podspread").symlink_to(ROOT)

    folder = ROOT / "tests/webhook/cluster"
    options = ["-c", os.devnull, "--rootdir", ROOT, "--confcutdir", folder, "-p", "no:cacheprovider"]
    command = [python, "-m", "pytest", "--quiet", "--import-mode=importlib", *options, folder]
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
