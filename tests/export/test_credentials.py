"""Every way in which kubectl finds a cluster, against a real API server."""

import base64
import json
import os
import subprocess
import sys

import pytest
from kubernetes.config import incluster_config

from resettle.errors import InputError, ResettleError
from resettle.kube.client import Client, ConnectionFailed, connect
from resettle.kube.credentials import Route, Source
from resettle.kube.transport import pool_for
from tests.export.helpers import run
from tests.export.tunnel import tunnel_to
from tests.support.processes import free_port, wait_for

pytestmark = pytest.mark.usefixtures("no_ambient_cluster")

ARN = "arn:aws:eks:eu-west-1:123456789012:cluster/shop"
PLUGIN = """
import json, pathlib
pathlib.Path("runs").open("a").write("x")
status = json.loads(pathlib.Path("status.json").read_text())
print(json.dumps({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential",
                  "status": status}))
"""


@pytest.fixture
def kubeconfig(control_plane, tmp_path):
    def write(user=None, file="config", context="here", **cluster):
        place = {
            "server": f"https://127.0.0.1:{control_plane.port}",
            "certificate-authority-data": encoded(control_plane.authority),
        } | {key.replace("_", "-"): value for key, value in cluster.items()}
        document = {
            "current-context": context,
            "clusters": [{"name": ARN, "cluster": {k: v for k, v in place.items() if v}}],
            "users": [{"name": context, "user": user or {"token": control_plane.token}}],
            "contexts": [{"name": context, "context": {"cluster": ARN, "user": context}}],
        }
        (tmp_path / file).write_text(json.dumps(document))
        return tmp_path / file

    return write


@pytest.fixture
def certificate(control_plane, tmp_path):
    """The files of a client certificate for the user `carol`."""
    crt, key, home = tmp_path / "carol.crt", tmp_path / "carol.key", control_plane.home
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=carol"
    signed = ["-CA", home / "clients.crt", "-CAkey", home / "clients.key"]
    command = [*request.split(), *signed, "-keyout", key, "-out", crt]
    subprocess.run(command, check=True, capture_output=True)
    return crt, key


def encoded(file):
    return base64.b64encode(file.read_bytes()).decode()


def plugin(code=PLUGIN):
    api_version = "client.authentication.k8s.io/v1"
    return {"exec": {"apiVersion": api_version, "command": sys.executable, "args": ["-c", code]}}


def who(client):
    path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
    response = client.request("POST", path, {"kind": "SelfSubjectReview"})
    assert response.status == 201, response.message
    return json.loads(response.body)["status"]["userInfo"]["username"]


def test_a_token_and_the_clusters_name(kubeconfig):
    client = connect(kubeconfig(), None)
    assert (who(client), client.cluster_name) == ("admin", ARN)


def test_a_rotated_token_file_is_read_again(control_plane, kubeconfig, tmp_path):
    (tmp_path / "token").write_text("expired\n")
    client = connect(kubeconfig({"tokenFile": "token"}), None)
    (tmp_path / "token").write_text(control_plane.token + "\n")
    assert client.request("GET", "/api").status == 200


def test_the_kubeconfig_itself_is_read_only_once(kubeconfig):
    file = kubeconfig()
    source = Source(file, None)
    first = source.load()
    file.unlink()
    assert source.load().route == first.route


def test_a_client_certificate_as_files_or_as_data(kubeconfig, certificate):
    crt, key = certificate
    files = {"client-certificate": crt.name, "client-key": key.name}
    data = {"client-certificate-data": encoded(crt), "client-key-data": encoded(key)}
    assert [who(connect(kubeconfig(user), None)) for user in (files, data)] == ["carol"] * 2


def test_a_plugin_runs_once_and_again_when_its_token_is_refused(
    control_plane, kubeconfig, tmp_path
):
    (tmp_path / "status.json").write_text(json.dumps({"token": "revoked"}))
    client = connect(kubeconfig(plugin()), None)
    (tmp_path / "status.json").write_text(json.dumps({"token": control_plane.token}))
    assert [client.request("GET", "/api").status for _ in range(3)] == [200] * 3
    assert (tmp_path / "runs").read_text() == "xx"


def test_a_plugin_runs_again_once_its_credential_has_expired(
    control_plane, kubeconfig, certificate, tmp_path
):
    status = {"token": control_plane.token, "expirationTimestamp": "2001-01-01T00:00:00Z"}
    (tmp_path / "status.json").write_text(json.dumps(status))
    client = connect(kubeconfig(plugin()), None)
    crt, key = (file.read_text() for file in certificate)
    status = {"clientCertificateData": crt, "clientKeyData": key}
    (tmp_path / "status.json").write_text(json.dumps(status))
    assert wait_for(lambda: who(client) == "carol", "the new credential")


def test_a_failing_plugin_is_an_error_not_an_anonymous_request(kubeconfig):
    with pytest.raises(ResettleError, match=r"plugin of context 'here' failed.*session expired"):
        connect(kubeconfig(plugin("raise SystemExit('session expired')")), None)


def test_impersonation(control_plane, kubeconfig):
    user = {"token": control_plane.token, "as": "dave", "as-groups": ["a", "b"]}
    assert who(connect(kubeconfig(user), None)) == "dave"


def test_merged_files_follow_the_first_current_context(
    control_plane, kubeconfig, tmp_path, monkeypatch
):
    (tmp_path / "empty").touch()
    files = [
        tmp_path / "missing",
        tmp_path / "empty",
        kubeconfig(file="one", context="first"),
        kubeconfig({"token": control_plane.token, "as": "dave"}, file="two", context="second"),
    ]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))
    assert [who(connect(None, context)) for context in (None, "second")] == ["admin", "dave"]
    with pytest.raises(InputError, match="no context 'third'; give --context, one of: first, sec"):
        connect(None, "third")


def test_in_a_pod(control_plane, tmp_path, monkeypatch):
    (tmp_path / "token").write_text(control_plane.token)
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(control_plane.authority))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(control_plane.port))
    assert who(connect(None, None)) == "admin"


def test_a_proxy_url_with_a_login(control_plane, kubeconfig):
    with tunnel_to(control_plane.port) as (address, seen):
        assert who(connect(kubeconfig(proxy_url=f"http://me:p%40ss@{address}"), None)) == "admin"
    assert seen == [(f"127.0.0.1:{control_plane.port}", "Basic bWU6cEBzcw==")]


def test_a_socks_proxy(control_plane, kubeconfig):
    with tunnel_to(control_plane.port) as (address, seen):
        assert who(connect(kubeconfig(proxy_url=f"socks5://{address}"), None)) == "admin"
    assert seen == [(f"127.0.0.1:{control_plane.port}", None)]


@pytest.mark.parametrize(
    ("server", "is_proxied"),
    [("api.example.test", True), ("api.inside.test", False), ("127.0.0.1", False)],
)
def test_the_environments_proxy_is_chosen_as_kubectl_does(server, is_proxied, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "127.0.0.1:3128")
    monkeypatch.setenv("NO_PROXY", ".inside.test")
    pool = pool_for(Route(f"https://{server}"))  # it connects to nothing yet
    assert (str(pool.proxy) == "http://127.0.0.1:3128") == is_proxied


def test_tls_is_verified_unless_the_kubeconfig_says_otherwise(kubeconfig):
    for doubtful in ({"certificate_authority_data": None}, {"tls_server_name": "other.test"}):
        with pytest.raises(ConnectionFailed, match="TLS failed"):
            who(connect(kubeconfig(**doubtful), None))
    insecure = kubeconfig(certificate_authority_data=None, insecure_skip_tls_verify=True)
    assert who(connect(insecure, None)) == "admin"
    assert who(connect(kubeconfig(tls_server_name="kubernetes.default"), None)) == "admin"


def test_a_server_that_is_down(kubeconfig):
    file = kubeconfig(server=f"https://127.0.0.1:{free_port()}")
    with pytest.raises(ConnectionFailed, match="refused; is it running") as raised:
        Client(Source(file, None), sleep=lambda _: None).request("GET", "/api")
    assert not raised.value.was_sent


@pytest.mark.parametrize(
    ("user", "words"), [({"token": "wrong"}, "log in again"), ({"as": "nobody"}, "lack that right")]
)
def test_refused_credentials(user, words, control_plane, kubeconfig, tmp_path):
    file = kubeconfig({"token": control_plane.token} | user)
    result = run("export", "--kubeconfig", file, "--out", tmp_path / "snapshot")
    assert (result.exit_code, words in result.stderr) == (1, True)
    assert not (tmp_path / "snapshot").exists()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (None, "does not exist"),
        ("", "is empty"),
        ("users:\n- token: s3cret: [\n", "line 2: this is not valid YAML"),
        ("- s3cret\n", "not a valid kubeconfig"),
        ("clusters: []\n", "no current-context is set"),
    ],
)
def test_a_bad_kubeconfig_is_bad_input_and_is_not_quoted(text, words, tmp_path):
    if text is not None:
        (tmp_path / "config").write_text(text)
    result = run("export", "--kubeconfig", tmp_path / "config", "--out", tmp_path / "snapshot")
    assert (result.exit_code, words in result.stderr, "s3cret" in result.stderr) == (2, True, False)


def test_no_kubeconfig_at_all(tmp_path):
    result = run("export", "--out", tmp_path / "snapshot")
    assert (result.exit_code, "no cluster to talk to" in result.stderr) == (2, True)


def test_each_relative_path_counts_from_the_file_that_holds_it(tmp_path, monkeypatch):
    parts = {
        "one": "clusters:\n- name: c\n"
        "  cluster: {server: 'https://127.0.0.1', certificate-authority: f}",
        "two": "users: [{name: u, user: {tokenFile: f}}]\n"
        "contexts: [{name: x, context: {cluster: c, user: u}}]",
    }
    for name, text in parts.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "config").write_text(text)
        (tmp_path / name / "f").write_text(name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(["one/config", "two/config"]))
    loaded = Source(None, "x").load()
    assert loaded.route.authority_file == str(tmp_path / "one/f")
    assert loaded.headers == (("Authorization", "Bearer two"),)


@pytest.mark.parametrize("server", ["https://me:hunter2@127.0.0.1:1", "https://127.0.0.1?hunter2"])
def test_credentials_in_the_servers_url_are_refused_and_not_repeated(kubeconfig, server):
    with pytest.raises(InputError, match="give them under `user`") as refusal:
        Source(kubeconfig(server=server), None).load()
    assert "hunter2" not in str(refusal.value)
