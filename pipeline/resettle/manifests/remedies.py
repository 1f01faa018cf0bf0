"""Remedies that change a manifest. Each is made and judged, and offered only if it works."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from msgspec.structs import replace as changed

from resettle.manifests.controllers import scaled
from resettle.manifests.deploy import PEAK, Deploy
from resettle.manifests.disks import HELD
from resettle.manifests.findings import Check, Finding
from resettle.manifests.quotas import QUOTA
from resettle.manifests.sandbox import NODE_DOWN
from resettle.manifests.templates import edited
from resettle.manifests.workloads import Key, Workload
from resettle.model.constraints import HOSTNAME
from resettle.model.pending import ROOM
from resettle.refusal import Refusal
from resettle.selectors import Requirement
from resettle.snapshot import rows
from resettle.sql.database import Database

_LABELS = "SELECT coalesce(replacement_labels, labels) FROM pods WHERE uid = ?"
_DOWN = "SELECT count(*) FROM nodes WHERE NOT is_ready"


class _Fault(NamedTuple):
    """Findings that one edit would mend, such as all the preemptions by one workload."""

    key: Key
    check: Check
    is_at_peak: bool


class _Edit(NamedTuple):
    words: str
    make: Callable[[Workload], Workload]

    def then(self, other: "_Edit") -> "_Edit":
        return _Edit(f"{self.words} and {other.words}", lambda w: other.make(self.make(w)))


def with_remedies(database: Database, deploy: Deploy, found: Sequence[Finding]) -> list[Finding]:
    """`deploy` was played on `database`. All faults try their next edit in the same round."""
    workloads = {each.key: each for each in deploy.workloads}
    untried = {
        _fault(each): _edits(deploy, workloads[each.key], each, each.cause)
        for each in found
        if each.cause and each.status == "failed"
    }
    known, working = set(map(_fault, found)), dict[_Fault, str]()
    while trials := _next_trials(untried):
        tried = workloads | {f.key: edit.make(workloads[f.key]) for f, edit in trials.items()}
        played = Deploy(database, list(tried.values()), deploy.grows).together()
        left = {_fault(each) for each in played if not each.is_unknown}
        # A deploy that was stuck never came to its peak, so what fails there is not the edit's.
        brought = {each.key for each in left - known if not each.is_at_peak}
        for fault, edit in trials.items():
            if fault not in left and fault.key not in brought:
                working[fault] = edit.words
                del untried[fault]

    def remedy(finding: Finding) -> str:
        ways = working.get(_fault(finding)), _for_the_cluster(deploy, finding)
        return "; or ".join(filter(None, ways))

    return [replace(each, remedy=remedy(each)) if each.cause else each for each in found]


def _fault(finding: Finding) -> _Fault:
    return _Fault(finding.key, finding.check, finding.subject == PEAK)


def _next_trials(untried: Mapping[_Fault, Iterator[_Edit]]) -> dict[_Fault, _Edit]:
    """At most one for each workload."""
    trials: dict[Key, tuple[_Fault, _Edit]] = {}
    for fault, edits in untried.items():
        if fault.key not in trials and (edit := next(edits, None)):
            trials[fault.key] = fault, edit
    return dict(trials.values())


def _filter_of(cause: Refusal) -> str:
    return next(iter(cause.filters or ()), cause.reason)


def _for_the_cluster(deploy: Deploy, finding: Finding) -> str:
    """The remedy that leaves the manifest as it is.

    Another node is of no use to a daemon pod, nor to a pod whose host port one holds.
    """
    cause, sandbox = finding.cause, deploy.sandbox
    if cause is None or not (cause.filters or cause.reason == ROOM):
        return finding.remedy
    is_port = _filter_of(cause) == "NodePorts"
    holder = sandbox.key(cause.pod) if is_port and cause.pod is not None else finding.key
    if not any(each.workload.startswith("DaemonSet/") for each in (finding.key, holder)):
        return finding.remedy.partition(", or ")[0]
    if cause.pod is None:
        return "free room on its nodes"
    if is_port:
        is_own = holder == finding.key
        return "delete its old pods by hand" if is_own else f"move {'/'.join(holder)} off that port"
    node = sandbox.pinned_node(cause.pod)
    return f"free room on {node}" if cause.reason == ROOM else f"keep it off {node}"


def _edits(deploy: Deploy, workload: Workload, finding: Finding, cause: Refusal) -> Iterator[_Edit]:
    """Those that give up least come first."""
    if finding.subject == PEAK:
        most = max(workload.most - finding.pods, workload.count)
        yield _Edit(f"lower that maximum to {most}", lambda w: _capped(w, most))
        return
    is_rollout = finding.check in (Check.ROLLOUT, Check.NEXT_ROLLOUT)
    strategies = list(_of_strategy(deploy, workload, cause))
    yield from strategies if is_rollout or cause.reason == HELD else ()
    for edit in _of_template(deploy, workload, cause):
        yield edit
        yield from map(edit.then, strategies[:1])


def _capped(workload: Workload, most: int) -> Workload:
    return replace(workload, scale=workload.scale and workload.scale._replace(max_replicas=most))


def _setting(words: str, **fields: object) -> _Edit:
    return _Edit(words, lambda w: replace(w, owner=changed(w.owner, **fields)))


def _of_strategy(deploy: Deploy, workload: Workload, cause: Refusal) -> Iterator[_Edit]:
    owner = workload.owner
    if owner.update_strategy != "RollingUpdate" or owner.kind not in ("Deployment", "DaemonSet"):
        return
    if cause.reason == HELD and owner.kind == "Deployment":
        yield _setting("set the strategy Recreate", update_strategy="Recreate")
        if workload.count > 1 and not workload.scale:
            words = "run one replica with the strategy Recreate"
            yield _setting(words, update_strategy="Recreate", replicas=1)
    elif cause.reason == NODE_DOWN and owner.kind == "DaemonSet":
        most = deploy.database.values(_DOWN)[0] + 1
        yield _setting(f"set maxUnavailable: {most}", max_unavailable=str(most))
    elif cause.filters or cause.reason in (ROOM, QUOTA):
        spare = scaled(owner.max_unavailable or "25%", workload.count, rounds_up=False)
        if owner.kind == "Deployment" and not spare:
            yield _setting("set maxUnavailable: 1", max_unavailable="1")
        if owner.has_surge:
            words = "set maxSurge: 0 and maxUnavailable: 1"
            yield _setting(words, max_surge="0", max_unavailable="1")
        if owner.kind == "Deployment":
            words = "set the strategy Recreate, which takes it down for each deploy"
            yield _setting(words, update_strategy="Recreate")


def _templated(words: str, **fields: object) -> _Edit:
    def make(workload: Workload) -> Workload:
        template = replace(workload.template, spec=edited(workload.template.spec, **fields))
        return replace(workload, template=template, is_changed=True)

    return _Edit(words, make)


def _of_template(deploy: Deploy, workload: Workload, cause: Refusal) -> Iterator[_Edit]:
    spec = workload.template.spec
    match _filter_of(cause):
        case "InterPodAntiAffinity" | "InterPodAffinity" as name:
            is_anti = name == "InterPodAntiAffinity"
            terms = [
                changed(t, weight=t.weight or 100) if t.is_anti == is_anti else t
                for t in spec.pod_affinity
            ]
            if tuple(terms) != spec.pod_affinity:
                yield _templated("make the rule a preferred one", pod_affinity=tuple(terms))
        case "PodTopologySpread":
            for words, fields in (
                ("set nodeTaintsPolicy: Honor on the constraint", {"node_taints_policy": "Honor"}),
                ("make the constraint ScheduleAnyway", {"when_unsatisfiable": "ScheduleAnyway"}),
            ):
                constraints = tuple(changed(each, **fields) for each in spec.spread_constraints)
                if constraints != spec.spread_constraints:
                    yield _templated(words, spread_constraints=constraints)
        case "NodePorts":
            yield _templated("use another host port, or none", host_ports=())
        case "NodeAffinity" if workload.template.without_runtime:
            template = replace(workload.template, without_runtime=None)
            words = "copy the nodeSelector and tolerations of its RuntimeClass into its template"
            yield _Edit(words, lambda w: replace(w, template=template, is_changed=True))
        case "NodeAffinity" if not spec.runtime_class_name:
            words = "widen its nodeSelector and node affinity"
            yield _templated(words, node_selector={}, required_node_affinity=None)
        case "TaintToleration":
            everything = rows.Toleration(operator="Exists")
            yield _templated("tolerate the taints of those nodes", tolerations=(everything,))
        case reason if reason == ROOM:
            yield _templated("lower its requests", requests={})
        case reason if reason == HELD and cause.pod is not None:
            if (holder := deploy.sandbox.key(cause.pod)) != workload.key:
                labels = deploy.database.values(_LABELS, deploy.sandbox.uid(cause.pod))[0]
                selector = tuple(Requirement(key, "In", (each,)) for key, each in labels.items())
                beside = rows.PodAffinityTerm(False, None, HOSTNAME, selector)
                words = f"require pod affinity to the pods of {holder.workload}, by {HOSTNAME}"
                yield _templated(words, pod_affinity=(*spec.pod_affinity, beside))
