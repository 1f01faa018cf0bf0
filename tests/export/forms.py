"""One small cluster, and the forms in which people save it."""

import copy
import gzip
import json
import re
from collections import defaultdict

import yaml

from tests.builders import manifest, manifests

SECRET = "hunter2-do-not-keep"
AWKWARD_LABELS = {
    "version": "1.10",
    "octal": "010",
    "big": "1e3",
    "day": "2026-01-01",
    "canary": "no",
    "stable": "True",
    "parent": "null",
    "blank": "",
}
PLUGINS = {
    "RemovePodsViolatingNodeAffinity": {
        "nodeAffinityType": ["requiredDuringSchedulingIgnoredDuringExecution"]
    },
    "RemovePodsViolatingNodeTaints": {},
}
EVICTED = ["picky-0", "web-0"]

_SECRETS = {
    "env": [{"name": "PASSWORD", "value": SECRET}, {"name": "ODD", "value": '"items": [{\\"é\\'}],
    "command": ["run", SECRET],
    "args": [f"--token={SECRET}"],
}
_WARNINGS = (
    "Warning: v1 ComponentStatus is deprecated in v1.19+\n"
    "E0102 00:00:00.000000 1 memcache.go:287] couldn't get resource list: \"{[\n"
)


def cluster():
    """web-0 is on a tainted node, and picky-0 on one that lacks its awkward labels."""
    common = {"container": _SECRETS, "annotations": {"note": SECRET}}
    return manifests(
        nodes={"a1": {"taints": ["retiring"]}, "b1": {"labels": AWKWARD_LABELS}, "c1": {}},
        workloads={
            "web": common | {"pods": {"a1": 1, "b1": 1}, "budget": {"maxUnavailable": 1}},
            "picky": common | {"pods": {"c1": 1}, "spec": {"nodeSelector": AWKWARD_LABELS}},
        },
    )


def as_list(items):
    return {"apiVersion": "v1", "items": items, "kind": "List", "metadata": {"resourceVersion": ""}}


def as_json(items):
    return json.dumps(as_list(items), indent=4, ensure_ascii=False) + "\n"


def as_yaml(items):
    return _yaml(as_list(items))


def _yaml(document):
    return yaml.safe_dump(json.loads(json.dumps(document)), allow_unicode=True)


def as_documents(items):
    return "---\n".join(map(_yaml, items))


def _typed_lists(items):
    """As the API server writes them: the kind is on the list alone."""
    by_kind = defaultdict(list)
    for item in copy.deepcopy(items):
        by_kind[item.pop("kind"), item.pop("apiVersion")].append(item)
    return [
        {"kind": f"{kind}List", "apiVersion": version, "metadata": {}, "items": listed}
        for (kind, version), listed in by_kind.items()
    ]


def _cluster_info_stdout(items):
    logs = (
        "==== START logs for container app of pod shop/web-0 ====\n"
        '{"kind": "Pod", "msg": "unbalanced \\" [[\n'
        "no line break==== END logs for container app of pod shop/web-0 ====\n"
    )
    return "".join(json.dumps(each, indent=4) + "\n" + logs for each in _typed_lists(items))


def _cluster_info_folder(items):
    files = {f"shop/{each['kind']}.json": json.dumps(each) for each in _typed_lists(items)}
    events = {"kind": "EventList", "apiVersion": "v1", "items": [{"metadata": {"name": "e"}}]}
    return files | {"shop/events.json": json.dumps(events), "shop/web-0/logs.txt": "{ not data"}


def _must_gather(items):
    root = "must-gather.local.1/quay-io-image"
    files = {
        f"{root}/timestamp": "2026-01-02",
        f"{root}/etcd_info/member_list.json": '[1, 2, {"cut": ',
        f"{root}/namespaces/shop/pods/web-0/app/app/logs/current.log": "kind: Pod",
    }
    for item in items:
        if item["kind"] in ("Node", "Pod"):
            name = item["metadata"]["name"]
            files[f"{root}/{item['kind']}/{name}/{name}.yaml"] = "---\n" + _yaml(item)
    for each in _typed_lists([item for item in items if item["kind"] != "Node"]):
        files[f"{root}/namespaces/shop/core/{each['kind']}.yaml"] = "---\n" + _yaml(each)
    return files


def _with_unknowns(items):
    items = [item | {"future": {"items": [[1], {"kind": "Pod"}]}} for item in items]
    return [
        *items,
        manifest("apps.kruise.io/v1beta1", "StatefulSet", "web", "shop", spec={"replicas": "x"}),
        manifest("serving.knative.dev/v1", "Service", "web", "shop"),
        manifest("longhorn.io/v1beta2", "Node", "a1", "longhorn"),
        manifest("v1", "Secret", "web", "shop", stringData={"password": SECRET}),
    ]


def _with_older_copies(items):
    newer, older = copy.deepcopy(items), copy.deepcopy(items)
    for new, old in zip(newer, older, strict=True):
        new["metadata"]["resourceVersion"], old["metadata"]["resourceVersion"] = "10", "9"
        old["metadata"]["labels"] = {"stale": "yes"}
    return older + newer + older


def _unquoted_yaml(items):
    return re.sub(r": '([\w.:-]*)'$", r": \1", as_yaml(items), flags=re.MULTILINE)


def _numbers_and_nulls(items):
    text = re.sub(r'"(1\.10|1e3|8|110)"', r"\1", as_json(items))
    return text.replace('"generation": 1', '"generation": null, "finalizers": null')


def _powershell(text):
    return text.replace("\n", "\r\n").encode("utf-16")


# Each gives one file's content, or several by name.
FORMS = {
    "a JSON List": as_json,
    "a YAML List": as_yaml,
    "one line of JSON": lambda items: json.dumps(as_list(items), separators=(",", ":")),
    "typed lists": lambda items: "".join(map(json.dumps, _typed_lists(items))),
    "typed lists, kind last": lambda items: as_documents(_typed_lists(items)),
    "lists in a list": lambda items: as_json(_typed_lists(items)),
    "a bare array": json.dumps,
    "a bare YAML sequence": _yaml,
    "YAML documents": lambda items: f"# cluster\n---\n---\n{as_documents(items)}---\n",
    "YAML lists appended": lambda items: as_yaml(items[:4]) + as_yaml(items[4:]),
    "YAML anchors": lambda items: yaml.safe_dump(as_list(items + items)),
    "JSON Lines": lambda items: "".join(json.dumps(item) + "\n" for item in items),
    "concatenated JSON": lambda items: "".join(json.dumps(item, indent=2) for item in items),
    "reversed": lambda items: as_json(items[::-1]),
    "several files": lambda items: {"a.json": as_json(items[:4]), "b.YML": as_yaml(items[4:])},
    "cluster-info dump": _cluster_info_stdout,
    "cluster-info dump folder": _cluster_info_folder,
    "must-gather": _must_gather,
    "gzip": lambda items: gzip.compress(as_json(items).encode()),
    "gzip members": lambda items: b"".join(gzip.compress(as_json([i]).encode()) for i in items),
    "BOM and CRLF": lambda items: as_json(items).replace("\n", "\r\n").encode("utf-8-sig"),
    "BOM and CRLF, YAML": lambda items: as_yaml(items).replace("\n", "\r\n").encode("utf-8-sig"),
    "a BOM in the middle": lambda items: "".join(f"\ufeff{as_json([i])}" for i in items),
    "UTF-16": lambda items: _powershell(as_json(items)),
    "UTF-16 YAML, gzipped": lambda items: gzip.compress(_powershell(as_yaml(items))),
    "UTF-16 without a BOM": lambda items: as_json(items).encode("utf-16-be"),
    "Windows-1252": lambda items: as_yaml(items).encode("cp1252"),
    "warnings above JSON": lambda items: _WARNINGS + as_json(items),
    "warnings above YAML": lambda items: _WARNINGS + as_yaml(items),
    "warnings between": lambda items: "".join(_WARNINGS + as_json([item]) for item in items),
    "a prompt above": lambda items: "$ kubectl get all -o yaml\nTo learn more\n" + as_yaml(items),
    "a Markdown fence": lambda items: f"```yaml\n{as_yaml(items)}```\n",
    "unknown kinds and fields": lambda items: as_json(_with_unknowns(items)),
    "objects twice": lambda items: as_json(_with_older_copies(items)),
    "unquoted label values": _unquoted_yaml,
    "numbers and nulls": _numbers_and_nulls,
}


def save(content, folder):
    """Returns the path to give to --from."""
    files = content if isinstance(content, dict) else {"": content}
    for name, each in files.items():
        path = folder / "dump" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(each if isinstance(each, bytes) else each.encode())
    return folder / "dump"
