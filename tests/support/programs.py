"""Programs from conda-forge, installed on first use into the user's cache folder."""

import asyncio
import os
import shutil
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
    return _prefix(PACKAGES[name]) / "bin" / name


def unavailable(reason):
    """Skip the test, except in CI, where a skip would hide that it never runs."""
    if os.environ.get("CI"):
        pytest.fail(f"{reason}, and CI may not skip tests", pytrace=False)
    pytest.skip(reason)


def _prefix(packages):
    cache = platformdirs.user_cache_path("resettle-tests", ensure_exists=True)
    prefix = cache / packages[0].replace("=", "-")
    complete = prefix / ".complete"
    with FileLock(cache / f"{prefix.name}.lock"):
        if not complete.exists():
            shutil.rmtree(prefix, ignore_errors=True)
            asyncio.run(_install(packages, prefix))
            complete.touch()
    return prefix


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
