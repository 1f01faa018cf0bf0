"""Reading manifests as tools print them and people save them, and refusing bad ones."""

import json
from pathlib import Path

import pytest
import yaml

from resettle.errors import InputError
from resettle.manifests.findings import acceptances
from resettle.manifests.reading import read_manifests
from resettle.manifests.validation import validated
from tests.manifests.shapes import snapshot_in, workload
from tests.query.fleet import run

WEB = """\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - name: web
        image: web:1
        args: ["--format={{ .Name }}", "${HOME}"]
        resources:
          requests: {cpu: 500m}
"""
AS_JSON = json.dumps(yaml.safe_load(WEB))
DAEMON = WEB.replace("Deployment", "DaemonSet")
SURGE = "updateStrategy: {rollingUpdate: {maxSurge: 1}}"
SECRET = "apiVersion: v1\nkind: Secret\nmetadata: {name: key}\nstringData: {password: hunter2}\n"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(content, namespace="default", warn=print):
    Path("app.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_manifests([Path("app.yaml")], namespace, warn)


def places(found):
    return [(m.namespace, m.title, m.value.source.name, m.value.node.line) for m in found.objects]


def test_helms_output_with_empty_documents_tests_and_other_kinds():
    test = "apiVersion: v1\nkind: Pod\nmetadata: {name: t, annotations: {helm.sh/hook: test}}\n"
    knative = "apiVersion: serving.knative.dev/v1\nkind: Service\nmetadata: {name: web}\n"
    parts = ["", "# Source: web/templates/empty.yaml\n", SECRET, WEB, test, knative, ""]
    found = read("---\n".join(parts), "shop")
    assert places(found) == [("shop", "Deployment/web", "app.yaml", 9)]
    assert found.passed_over == {"Secret": 1, "Pod": 1, "Service": 1}
    assert "hunter2" not in repr(found)


def test_lists_and_their_items_lines():
    item = "  - " + WEB.replace("\n", "\n    ").rstrip() + "\n"
    bare = item.replace("apiVersion: apps/v1\n    kind: Deployment\n    ", "")
    text = f"apiVersion: v1\nkind: List\nitems:\n{item}---\n"
    text += f"apiVersion: apps/v1\nkind: DeploymentList\nitems:\n{bare}---\nkind: List\nitems:\n"
    assert [place[1::2] for place in places(read(text))] == [
        ("Deployment/web", 4),
        ("Deployment/web", 26),
    ]


def test_a_folder_is_read_in_order_without_what_is_hidden_or_no_object():
    Path("app/b").mkdir(parents=True)
    Path("app/.git").mkdir()
    Path("app/b/web.YML").write_text(WEB)
    Path("app/a.json").write_text(json.dumps(workload("api"), indent=2))
    Path("app/.git/x.yaml").write_text("{{")
    Path("app/README.md").write_text("{{")
    Path("app/values.yaml").write_text("replicas: 3\n")
    warnings = []
    assert places(read_manifests([Path("app")], "default", warnings.append)) == [
        ("shop", "Deployment/api", "app/a.json", 1),
        ("default", "Deployment/web", "app/b/web.YML", 1),
    ]
    assert warnings == ["app/values.yaml:1: passed over, as it is not a Kubernetes object"]


@pytest.mark.parametrize(
    "saved",
    [
        WEB.encode("utf-16"),
        WEB.encode("utf-8-sig"),
        WEB.replace("\n", "\r\n").encode(),
        ("# caf\xe9\n" + WEB).encode("latin-1"),
        f"Warning: something is deprecated\n{WEB}".encode(),
        AS_JSON.encode(),
        WEB.replace("replicas: 2", "replicas: 2e+00\n  paused:").encode(),
    ],
)
def test_however_it_was_saved_it_reads_alike(saved):
    (found,) = read(saved).objects
    assert validated(found) == yaml.safe_load(WEB)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("replicas: 2", "replicas: {{ .Values.count }}", "app.yaml:6: this is a template"),
        ("  replicas: 2", "  {{- if .Values.count }}", "app.yaml:6: not valid YAML"),
        ("web:1", '"web:{{ .Values.tag }}"', "app.yaml:15: spec.template.spec.containers[0].image"),
        ("500m", '"${CPU}"', "requests.cpu: '${CPU}' is not filled in"),
        ("  name: web\nspec", "  name: '{{ .Release.Name }}'\nspec", "app.yaml:4: metadata.name"),
        ("replicas: 2", "replica: 2", "app.yaml:6: spec.replica: unknown field; did you mean repl"),
        ("requests:", "request:", "app.yaml:18: spec.template.spec.containers[0].resources.req"),
        ("replicas: 2", "replicas: two", "app.yaml:6: spec.replicas: expected a whole number"),
        ("replicas: 2", "replicas: -1", "app.yaml:6: spec.replicas: expected a number from 0"),
        ("500m", "500mi", "'500mi' is not a quantity"),
        ("500m}", "2}\n          limits: {cpu: 1}", "requests.cpu: is above its limit of 1"),
        ("      labels: {app: web}", "      labels: {app: 1.10}", "app.yaml:11: spec.template."),
        ("replicas: 2", "strategy: {type: Rolling}", "did you mean RollingUpdate?"),
        ("replicas: 2", "strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 0%}}", "both"),
        ("        image: web:1\n", "", "app.yaml:14: spec.template.spec.containers[0]: `image` is"),
        ("kind: Deployment", "kind: Deploymnet", "app.yaml:2: kind: unknown kind 'Deploymnet'"),
        ("kind: Deployment\n", "", "app.yaml:1: this object has no `kind`"),
        ("apps/v1", "extensions/v1beta1", "app.yaml:1: apiVersion: a Deployment needs `apiVersion"),
        ("500m}\n", "500m}\n" + SECRET, "app.yaml:19: apiVersion: is given twice"),
        ("replicas: 2", 'replicas: "2"', "app.yaml:6: spec.replicas: expected a number without"),
        ("replicas: 2", "paused: 'true'", "spec.paused: expected true or false without quotes"),
        ("replicas: 2", "strategy: {rollingUpdate: {maxSurge: '1'}}", "a count without quotes"),
        ("replicas: 2", "strategy: {rollingUpdate: {maxUnavailable: 101%}}", "at most 100%"),
        ("replicas: 2", "strategy: {type: Recreate, rollingUpdate: {}}", "strategy.rollingUpdate"),
        (WEB, DAEMON.replace("replicas: 2", SURGE), "a maxSurge needs maxUnavailable: 0"),
        ("      containers:", "      restartPolicy: Never\n      containers:", "expected Always"),
        ("apps/v1", "apps.k8s.io/v1", "a Deployment needs `apiVersion: apps/v1`"),
        ("apps/v1", "apps/v2", "a Deployment needs `apiVersion: apps/v1`"),
        ("apps/v1\nkind: Deployment", "autoscaling/v2\nkind: HPA", "unknown kind 'HPA'"),
        (WEB, f"kind: Lists\nitems: [{AS_JSON}]", "unknown kind 'Lists'; did you mean List?"),
        ("apps/v1\nkind: Deployment", "v1\nkind: Pods", "did you mean Pod?"),
        ("kind:", "Kind:", "app.yaml:2: Kind: unknown field; did you mean kind?"),
        (WEB, f"kind: list\nitems: [{AS_JSON}]", "app.yaml:1: kind: unknown kind 'list'; did"),
        (WEB, f"kind: List\nItems: [{AS_JSON}]", "app.yaml:2: Items: unknown field; did you"),
        ("web\nspec", "web\n  annotations: {helm.sh/hook: preinstall}\nspec", "mean pre-install?"),
        (WEB, SECRET, "app.yaml: there is nothing to judge: no workload, budget, autoscaler"),
        (WEB, "---\n# nothing\n", "app.yaml: holds no Kubernetes objects"),
        (WEB, "# " + "x" * 2**23, "app.yaml: larger than the limit of 8 MiB"),
        ("web\nspec", "web\n  annotations: {resettle.io/accept-fits: x}\nspec", "accept-fit?"),
        ("web\nspec", "web\n  annotations: {resettle.io/accept-fit: ''}\nspec", "give the reason"),
    ],
    ids=lambda given: given[:30],
)
def test_a_fault_is_refused_with_its_line(old, new, message):
    assert old in WEB
    with pytest.raises(InputError) as refusal:
        for each in read(WEB.replace(old, new)).objects:
            validated(each), acceptances(each)
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    "written",
    [
        "env: [PASSWORD=hunter2]",
        "env: PASSWORD=hunter2",
        "env: [{PASSWORD=hunter2: x}]",
        "env: [{name: PASSWORD, value: pass,hunter2: x}]",
        "env: [{name: PASSWORD, valueFrom: hunter2}]",
        "env: [{name: PASSWORD, value: [hunter2]}]",
        "args: --password=hunter2",
    ],
)
def test_a_malformed_environment_is_refused_without_its_value(written):
    (found,) = read(f"{WEB}        {written}\n").objects
    with pytest.raises(InputError, match=r"app\.yaml:19: \S+\.(env|args)") as refusal:
        validated(found)
    assert "hunter2" not in str(refusal.value)


def test_what_deploys_pods_and_is_not_judged_is_named():
    release = "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: db}\n"
    hook = WEB.replace("web\nspec", "web\n  annotations: {helm.sh/hook: 'test, Pre-Install'}\nspec")
    foreign, warnings = WEB.replace("apps/v1", "apps.kruise.io/v1"), []
    found = read("---\n".join([release, hook, foreign]), warn=warnings.append)
    assert [each.title for each in found.objects] == ["Deployment/web"]
    assert warnings == [
        "app.yaml:1: what HelmRelease/db deploys is not judged; give the output of `helm template`",
        "app.yaml:25: the pods of Deployment/web are not judged, as its controller is not modelled",
    ]


def test_a_broken_secret_is_not_quoted():
    with pytest.raises(InputError, match=r"app\.yaml:4") as refusal:
        read(SECRET.replace("hunter2", "*hunter2"))
    assert "hunter2" not in str(refusal.value)


def test_the_command_reads_standard_input_and_exits_2_on_a_selector_that_misses(tmp_path):
    snapshot, text = snapshot_in(tmp_path, {"a1": {}}), WEB.replace("Labels: {app", "Labels: {ap")
    refused = run("simulate", snapshot, "--manifests", "-", stdin=text, code=2)
    assert refused.stderr == (
        "warning: standard input:1: the namespace default of Deployment/web does not exist; "
        "it is taken to be created\n"
        "error: standard input:7: spec.selector: ap=web does not match the labels of the template: "
        "app=web\n"
    )
