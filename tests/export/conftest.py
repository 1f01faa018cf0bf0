import os

import pytest


@pytest.fixture
def no_ambient_cluster(tmp_path, monkeypatch):
    """No test may find the user's own kubeconfig, service account or proxy."""
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    for name in list(os.environ):
        if name.startswith("KUBERNETES_SERVICE_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
