"""The wheel works away from the checkout."""

import os
import site
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).parents[1]


def run(*command, cwd):
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


def test_an_installed_wheel_holds_the_queries_and_policies_and_runs_the_demo(tmp_path):
    # `build` makes the wheel from the source archive, so this shows that to be whole too.
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT, cwd=tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    venv.create(tmp_path / "env")
    python = tmp_path / "env/bin/python"
    pip = (sys.executable, "-m", "pip", "--python", python)
    run(*pip, "install", "--no-deps", "--no-index", wheel, cwd=tmp_path)
    # Borrow the dependencies. The .pth files among them, which lead to the checkout, are not read.
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))

    assert str(ROOT / "pipeline") not in run(
        python, "-c", "import sys; print(sys.path)", cwd=tmp_path
    )
    for folder in ("queries", "policies"):
        assert files_in(packages / "resettle/_shipped" / folder) == files_in(ROOT / folder) != set()
    report = run(tmp_path / "env/bin/resettle", "demo", "--out", "demo", cwd=tmp_path)
    assert "evict" in report.lower()
    assert list(tmp_path.glob("demo/**/evictions/*/*.yaml"))
