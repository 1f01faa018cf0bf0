"""A missing program must never pass for a green run."""

import socket

import pytest

from tests.support import programs
from tests.support.processes import free_port


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip), ("true", pytest.fail)])
def test_a_missing_build_skips_but_fails_in_ci(monkeypatch, ci, outcome):
    monkeypatch.setenv("CI", ci)
    with pytest.raises(outcome.Exception, match="no build"):
        programs.unavailable("no build")


def test_kube_bin_replaces_the_download_and_must_be_complete(monkeypatch, tmp_path):
    monkeypatch.setenv("KUBE_BIN", str(tmp_path))
    (tmp_path / "etcd").touch()
    assert programs.program("etcd") == tmp_path / "etcd"
    with pytest.raises(pytest.fail.Exception, match="kube-apiserver does not exist"):
        programs.program("kube-apiserver")


def test_a_port_that_is_promised_to_a_server_is_not_even_probed(monkeypatch):
    promised, probed = free_port(), []
    monkeypatch.setattr(socket.socket, "bind", lambda _, address: probed.append(address[1]))
    other = free_port()
    assert probed == [other] != [promised]
