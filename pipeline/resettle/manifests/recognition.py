"""Which objects are read, and which only seem to be of no concern, through a slip in spelling."""

import difflib
import re
from collections.abc import Collection

from resettle.export.kinds import BY_NAME, Kind, find_kind
from resettle.export.objects.base import group_of
from resettle.policy.syntax.value import Value, folded, quoted, suggestion

WORKLOADS = (
    *("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController"),
    *("Job", "CronJob", "Pod", "Rollout"),
)
BUDGET, CLAIM = "PodDisruptionBudget", "PersistentVolumeClaim"
SCALERS = ("HorizontalPodAutoscaler", "ScaledObject")
JUDGED = (*WORKLOADS, BUDGET, CLAIM, *SCALERS)
UNRENDERED = "this is a template; render it first, as with `helm template`"

# These bear on whether a workload is admitted, and where its pods can go.
_SURROUNDINGS = (
    *("Namespace", "PriorityClass", "Service", "ResourceQuota", "LimitRange", "RuntimeClass"),
    *("PersistentVolume", "StorageClass", "CSIDriver", "DeviceClass"),
)
_READ = (*JUDGED, *_SURROUNDINGS)
_WORKLOAD_GROUPS = ("apps", "autoscaling", "batch", "policy")
_OTHERS_OF_THOSE_GROUPS = ("ControllerRevision", "Eviction", "PodSecurityPolicy")
_RESERVED_GROUPS = (".k8s.io", ".kubernetes.io")
_BY_HELM, _BY_KUSTOMIZE = "`helm template`", "`kustomize build`"
# What deploys other manifests, and the command that prints those.
_RENDERERS = {
    ("HelmRelease", "helm.toolkit.fluxcd.io"): _BY_HELM,
    ("HelmChart", "helm.cattle.io"): _BY_HELM,
    ("Kustomization", "kustomize.toolkit.fluxcd.io"): _BY_KUSTOMIZE,
    ("Kustomization", "kustomize.config.k8s.io"): _BY_KUSTOMIZE,
    ("Kustomization", ""): _BY_KUSTOMIZE,
    ("Template", "template.openshift.io"): "`oc process`",
    ("Application", "argoproj.io"): "`argocd app manifests`",
    ("ApplicationSet", "argoproj.io"): "`argocd app manifests`",
}
_HOOKS_OF_A_DEPLOY = ("pre-install", "post-install", "pre-upgrade", "post-upgrade")
_HOOKS = (
    *_HOOKS_OF_A_DEPLOY,
    *("pre-delete", "post-delete", "pre-rollback", "post-rollback"),
    *("test", "test-success", "test-failure"),
)
_PRERELEASE = re.compile(r"/v\d(alpha|beta)\d$")
_PLACEHOLDER = re.compile(r"\{\{|\$\{")


def field_of(value: Value, *keys: str) -> Value | None:
    """As for kubectl, null means absent, and of a repeated key the last counts."""
    found: Value | None = value
    for key in keys:
        found = dict(found.all_children()).get(key) if found else None
    return None if found is None or found.node.is_null else found


def word_at(value: Value, *keys: str) -> str:
    found = field_of(value, *keys)
    return found.node.text if found else ""


def refuse_placeholder(value: Value) -> None:
    if _PLACEHOLDER.search(value.node.text):
        raise value.error(f"{quoted(value.node.text)} is not filled in: {UNRENDERED}")


def refuse_miscased(value: Value, *keys: str) -> None:
    for given, child in value.all_children():
        if given not in keys and folded(given) in map(folded, keys):
            raise child.error(f"unknown field; {suggestion(given, keys)}")


def kind_of(value: Value) -> Kind | None:
    """None for a kind that says nothing of placement."""
    name, version = word_at(value, "kind"), word_at(value, "apiVersion")
    written = field_of(value, "apiVersion") or value
    refuse_placeholder(written)
    if name not in _READ:
        _refuse_misspelt_kind(value, name, group_of(version))
        return None
    kind = BY_NAME[name]
    if not version or not find_kind(name, version):
        if not _may_mean(group_of(version), kind):  # a custom resource of the same name
            return None
    elif version in (kind.api_version, "autoscaling/v1") or kind.is_custom:
        return kind
    elif _PRERELEASE.search(version):  # `helm template` prints these for want of a cluster to ask
        written.warn(
            f"{_title(value)} is read as {kind.api_version}; "
            f"today's clusters do not serve {quoted(version)}"
        )
        return kind
    raise written.error(f"a {name} needs `apiVersion: {kind.api_version}`")


def why_unjudged(value: Value) -> str | None:
    """For an object of a kind that is not read, but leads to pods."""
    kind = word_at(value, "kind"), group_of(word_at(value, "apiVersion"))
    if command := _RENDERERS.get(kind):
        return f"what {_title(value)} deploys is not judged; give the output of {command}"
    if field_of(value, "spec", "template", "spec", "containers"):
        return f"the pods of {_title(value)} are not judged, as its controller is not modelled"
    return None


def is_part_of_a_deploy(value: Value) -> bool:
    """Helm prints its tests and every hook, but runs only some on the way in."""
    hook = field_of(value, "metadata", "annotations", "helm.sh/hook")
    if hook is None:
        return True
    events = [each.strip().lower() for each in hook.node.text.split(",")]
    for event in events:
        if event not in _HOOKS:
            cause = f"Helm would skip {_title(value)}, as {quoted(event)} is no hook"
            raise hook.error(f"{cause}; {suggestion(event, _HOOKS)}")
    return any(event in _HOOKS_OF_A_DEPLOY for event in events)


def _title(value: Value) -> str:
    return "/".join(filter(None, (word_at(value, "kind"), word_at(value, "metadata", "name"))))


def _refuse_misspelt_kind(value: Value, name: str, group: str) -> None:
    meant = None if name in BY_NAME else _nearest(name, _READ)
    is_slip = group in _WORKLOAD_GROUPS and name not in _OTHERS_OF_THOSE_GROUPS
    if is_slip or (meant and _may_mean(group, BY_NAME[meant])):
        raise (field_of(value, "kind") or value).error(
            f"unknown kind {quoted(name)}; {suggestion(name, _READ)}"
        )


def _may_mean(group: str, kind: Kind) -> bool:
    """A custom resource has a dot in its group, and keeps out of those of Kubernetes."""
    if kind.is_custom and not kind.group.endswith(_RESERVED_GROUPS):
        return "." not in group or bool(_nearest(group, [kind.group]))
    return "." not in group or group.endswith(_RESERVED_GROUPS)


def _nearest(word: str, valid: Collection[str]) -> str | None:
    by_fold = {folded(each): each for each in valid}
    found = difflib.get_close_matches(folded(word[:200]), by_fold, n=1, cutoff=0.85)
    return by_fold[found[0]] if found else None
