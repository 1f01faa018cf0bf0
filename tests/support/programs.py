"""Programs from conda-forge or Debian, installed on first use into the user's cache folder."""

import asyncio
import os
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import platformdirs
import pytest
from filelock import FileLock

_KUBERNETES = ("kubernetes-server=1.34", "kubernetes-client=1.34", "etcd")
_CONTROL_PLANE = ("etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "kubectl")

# A program, to the packages that are installed together to get it.
PACKAGES = dict.fromkeys(_CONTROL_PLANE, _KUBERNETES) | {
    "act": ("act",),
    "actionlint": ("actionlint",),
    "gitea": ("gitea",),
    "helm": ("kubernetes-helm",),
    "prometheus": ("prometheus",),
    "weed": ("seaweedfs",),
}


def program(name):
    """The path of a program in PACKAGES. Those of the control plane come from $KUBE_BIN if set."""
    if name in _CONTROL_PLANE and (given := os.environ.get("KUBE_BIN")):
        path = Path(given, name)
        if not path.is_file():
            pytest.fail(f"$KUBE_BIN is set, but {path} does not exist", pytrace=False)
        return path
    packages = PACKAGES[name]
    prefix = _prefix(packages[0], lambda folder: asyncio.run(_install(packages, folder)))
    return prefix / "bin" / name


def promtool():
    """conda-forge's Prometheus comes without it."""
    return shutil.which("promtool") or _prefix("promtool", _unpack_promtool) / "usr/bin/promtool"


def unavailable(reason):
    """Skip the test, except in CI, where a skip would hide that it never runs."""
    if os.environ.get("CI"):
        pytest.fail(f"{reason}, and CI may not skip tests", pytrace=False)
    pytest.skip(reason)


def _prefix(name, install):
    cache = platformdirs.user_cache_path("resettle-tests", ensure_exists=True)
    prefix = cache / name.replace("=", "-")
    complete = prefix / ".complete"
    with FileLock(cache / f"{prefix.name}.lock"):
        if not complete.exists():
            shutil.rmtree(prefix, ignore_errors=True)
            install(prefix)
            complete.touch()
    return prefix


def _unpack_promtool(prefix):
    """Debian 12 has it in the server's package, and to install that would start a server."""
    if not shutil.which("apt-get"):
        unavailable("promtool is not on the PATH")
    with tempfile.TemporaryDirectory() as work:
        Path(work, "partial").mkdir()
        apt = ["apt-get", "-qq", "-o", f"Dir::State::Lists={work}", "-o", f"Dir::Cache={work}"]
        subprocess.run([*apt, "update"], check=True)
        for name in ("promtool", "prometheus"):
            subprocess.run([*apt, "download", name], cwd=work, capture_output=True)
            if package := next(Path(work).glob("*.deb"), None):
                return subprocess.run(["dpkg-deb", "--extract", package, prefix], check=True)
    unavailable("promtool is not on the PATH, and apt has none")


async def _install(packages, prefix):
    import rattler
    from rattler.exceptions import SolverError

    try:
        records = await rattler.solve(
            ["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect()
        )
    except SolverError as error:
        cause = str(error).strip().splitlines()[0]
        unavailable(f"conda-forge has no build of {', '.join(packages)} here ({cause})")
    await rattler.install(records, prefix, show_progress=False, execute_link_scripts=False)


if __name__ == "__main__":
    with ThreadPoolExecutor(len(PACKAGES)) as pool:
        list(pool.map(program, PACKAGES))
