"""Finding a policy in a ConfigMap, Helm values, a Flux HelmRelease or an Argo CD Application."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from resettle.policy.plugins.base import HINTS
from resettle.policy.syntax.value import Value, folded

KIND = "DeschedulerPolicy"
V1ALPHA1, V1ALPHA2 = "descheduler/v1alpha1", "descheduler/v1alpha2"
ADD_EXTENDS = "to build on a ready policy, set resettle.extends to recommended or hard-rules"
_HELM_KEY = "deschedulerPolicy"
_VALUES_AS_TEXT = ("values", "valuesContent", "rawConfig")  # the last in AKS's scheduler object
_VALUES_ELSEWHERE = ("valuesFrom", "valueFiles", "valuesFiles")
_POLICY_TEXT = re.compile(rf"""kind"?: *["']?{KIND}|^(profiles|strategies): *$""", re.MULTILINE)
# The chart has a nodeSelector of its own, for the descheduler's pod.
_POLICY_KEYS = {"profiles", "strategies", *HINTS} - {"nodeSelector"}


@dataclass(frozen=True)
class Found:
    body: Value
    api_version: Value | None
    is_helm: bool = False
    launchers: tuple[Value, ...] = ()  # mappings that say how the descheduler is run

    @property
    def extends(self) -> Value | None:
        settings = self.body.get("resettle")
        return settings.get("extends") if settings else None


def values_of(key: str, root: Value) -> Iterator[Value]:
    """Every value of `key`, at any depth."""
    for word, child in (*root.children(), *(("", item) for item in root.elements())):
        if folded(word) == folded(key):
            yield child
        else:
            yield from values_of(key, child)


def _mappings(value: Value, words: tuple[str, ...]) -> Iterator[Value]:
    """Every mapping, and those in the files that it embeds if they mention one of `words`."""
    for item in value.elements():
        yield from _mappings(item, words)
    if not value.is_mapping:
        return
    yield value
    data = value.get("data") if _is_kind(value, "ConfigMap") else None
    embedded = [file for _, file in data.children()] if data else []
    for key, child in value.children():
        if key in _VALUES_AS_TEXT and child.node.text:
            # Argo CD reads `values` only where there is no `valuesObject`.
            if value.get("valuesObject") is None:
                embedded.append(child)
            elif _HELM_KEY in child.node.text:
                child.warn("ignored: valuesObject takes its place")
        elif key != "annotations":  # kubectl keeps a copy of the whole object there
            yield from _mappings(child, words)
    for file in embedded:
        if any(word.lower() in file.node.text.lower() for word in words):
            for document in file.embedded():
                yield from _mappings(document, words)


def _is_kind(value: Value, kind: str) -> bool:
    return folded(value.peek("kind") or "") == folded(kind)


def find_kind(kind: str, documents: list[Value]) -> list[Value]:
    """The objects of `kind`: bare, in a List, or in a ConfigMap."""
    words = ("predicates", "priorities") if kind == "Policy" else (kind,)
    return [
        replace(value, path="")
        for document in documents
        for value in _mappings(document, words)
        if _is_kind(value, kind) and (kind != "Policy" or any(map(value.get, words)))
    ]


def find_policies(documents: list[Value]) -> list[Found]:
    found = _policies(documents) or [
        replace(policy, launchers=(*policy.launchers, *holders))
        for document in documents
        for text, holders in _policy_texts(document, ())
        for policy in _policies(text.embedded())
    ]
    launchers = [each for document in documents for each in _launchers(document)]
    return [replace(policy, launchers=(*policy.launchers, *launchers)) for policy in found]


def _policy_texts(
    value: Value, holders: tuple[Value, ...]
) -> Iterator[tuple[Value, tuple[Value, ...]]]:
    """Strings that look like a policy, under any key, each with the mappings around it."""
    if _POLICY_TEXT.search(value.node.text):
        yield value, holders
    for key, child in (*value.children(), *(("", item) for item in value.elements())):
        if key != "annotations":
            yield from _policy_texts(child, (*holders, value))


def _launchers(document: Value) -> Iterator[Value]:
    """The descheduler's container in a manifest, and the spec of its CronJob or Deployment."""
    items = document.get("items")
    for workload in items.elements() if items else [document]:
        if (spec := workload.get("spec")) and workload.peek("kind") in ("CronJob", "Deployment"):
            for containers in values_of("containers", spec):
                for container in containers.elements():
                    if "--policy-config-file" in str(container.node.plain()):
                        yield from (spec, container)


def _policies(documents: list[Value]) -> list[Found]:
    found, others = [], []
    for document in documents:
        here = [
            policy
            for value in _mappings(document, (KIND, "descheduler/v1alpha"))
            if (policy := _policy_in(value))
        ]
        if any(policy.is_helm for policy in here):
            _check_other_values(document)
        found += here
        if not here and document.get("kind") is None:
            others.append(document)
    for document in others:
        headless = Found(document, document.get("apiVersion"))
        if not found and (headless.extends or any(map(document.get, ("profiles", "strategies")))):
            found.append(headless)
        elif stray := next((v for key, v in document.children() if key in _POLICY_KEYS), None):
            if found:
                raise stray.error("stands outside the policy, in a document of its own")
            raise stray.error(f"stands in no policy. Add apiVersion and kind, or, {ADD_EXTENDS}")
    return found


def _policy_in(value: Value) -> Found | None:
    version = (value.peek("apiVersion") or "").lower()
    if _is_kind(value, KIND) or version.startswith("descheduler/"):
        # Within Helm values, the mapping above has already given it.
        is_helm_body = folded(value.path.rpartition(".")[2]) == folded(_HELM_KEY)
        return None if is_helm_body else Found(replace(value, path=""), value.get("apiVersion"))
    body = value.get(_HELM_KEY)
    if body is None:
        return None
    for word, child in value.entries().items():
        if folded(word) == folded(_HELM_KEY):
            child.spelling(word, (_HELM_KEY,), "key")
        elif word in _POLICY_KEYS:
            raise child.error(f"stands beside {_HELM_KEY}; indent it under that key")
    _refuse_templates(body)
    if body.node.text and len(embedded := body.embedded()) == 1:
        body = embedded[0]
    version_value = body.get("apiVersion") or value.get("deschedulerPolicyAPIVersion")
    return Found(replace(body, path=_HELM_KEY), version_value, is_helm=True, launchers=(value,))


def _refuse_templates(value: Value) -> None:
    if "{{" in value.node.text:
        raise value.error("holds a Helm template; pass the output of `helm template` instead")
    for child in (*(child for _, child in value.children()), *value.elements()):
        _refuse_templates(child)


def _check_other_values(document: Value) -> None:
    """A release can take values from places that this file only points to."""
    for key in _VALUES_ELSEWHERE:
        for value in values_of(key, document):
            if value.elements():
                value.warn("not read; any part of the policy that stands there is left out")
    for parameters in values_of("parameters", document):
        for parameter in parameters.elements():
            if f"{_HELM_KEY}." in (parameter.peek("name") or ""):
                raise parameter.error("changes the policy; move it into the values")
            if "cmdOptions." in (parameter.peek("name") or ""):
                parameter.warn("not read; if it limits evictions, move it into the values")
