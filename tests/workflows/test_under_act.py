"""The scenarios of under_act.py, in a pytest of their own, with their own servers."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.programs import program, unavailable
from tests.workflows.network import can_isolate, isolated


@pytest.mark.cluster
def test_the_workflows_and_the_action_run_under_act(tmp_path):
    if not can_isolate():
        unavailable("act runs only in a network namespace, and `unshare --net` makes none here")
    for name in ("act", "gitea", "kube-apiserver"):
        program(name)  # nothing can be installed from inside
    options = ("-q", "-p", "no:cacheprovider", f"--basetemp={tmp_path}/inside")
    scenarios = Path(__file__).with_name("under_act.py")
    done = subprocess.run(
        isolated(sys.executable, "-m", "pytest", *options, scenarios),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "skipped" not in done.stdout.splitlines()[-1]
