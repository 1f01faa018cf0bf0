"""The plan folder: plan.yaml, the report, and a manifest for each move and each cordon."""

import hashlib
import re
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
import msgspec
import yaml

from resettle import bounded_yaml
from resettle.errors import InputError
from resettle.files import whole_folder
from resettle.planfile.document import Cordon, Move, Plan
from resettle.planfile.report import render_report
from resettle.planfile.upgrade import upgrade

PLAN_FILE, REPORT_FILE, EVICTIONS, CORDONS = "plan.yaml", "README.md", "evictions", "cordons"
ANNOTATION_PREFIX = "resettle.io/"
ACTION_ANNOTATION = f"{ANNOTATION_PREFIX}action"  # on every move but a plain eviction

_LONGEST_FILE_NAME = 200
_OURS = re.compile(r"plan\.yaml|README\.md|evictions|cordons|receipt\..*|\..*\.partial")
# JSON is YAML, but for these characters, which YAML takes for line breaks or does not allow.
_NOT_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_PLAIN = re.compile(r"[A-Za-z][A-Za-z0-9./_-]*")
_YAML_WORDS = {"true", "false", "null", "yes", "no", "on", "off", "y", "n"}


def manifest_path(move: Move) -> Path:
    return Path(EVICTIONS, _file_name(move.namespace), f"{_file_name(move.pod)}.yaml")


def cordon_path(cordon: Cordon) -> Path:
    return Path(CORDONS, f"{_file_name(cordon.node)}.yaml")


def cordon_manifest(cordon: Cordon) -> dict[str, Any]:
    """Not a Node, which a GitOps controller might apply, and later prune."""
    return {
        "apiVersion": "resettle.io/v1",
        "kind": "Cordon",
        "metadata": {"name": cordon.node},
        "spec": {"nodeUID": cordon.uid, "purpose": cordon.purpose},
    }


def eviction(plan: Plan, move: Move) -> dict[str, Any]:
    """What the move's manifest holds, and what is posted to the Eviction API."""
    notes = {
        "action": None if move.action == "evict" else move.action,
        "rule": move.rule,
        "reason": "; ".join(mend.message for mend in move.mends),
        "workload": move.workload,
        "from-node": move.node,
        "predicted-node": move.predicted_node,
        "replacement": move.replacement,
        "certainty": move.certainty,
    }
    options: dict[str, Any] = {"preconditions": {"uid": move.uid}}
    if (grace := plan.policy.get("gracePeriodSeconds")) is not None:
        options["gracePeriodSeconds"] = grace
    annotations = {ANNOTATION_PREFIX + key: value for key, value in notes.items() if value}
    return {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": move.pod, "namespace": move.namespace, "annotations": annotations},
        "deleteOptions": options,
    }


def dump_plan(plan: Plan) -> str:
    """Through a template, since PyYAML takes a minute over a large plan."""
    fields = msgspec.to_builtins(plan)
    policy = yaml.safe_dump({"policy": fields.pop("policy")}, sort_keys=False, width=100)
    lists = {name: fields.pop(name) for name in ("cordons", "moves", "blocked") if name in fields}
    return _template("plan.yaml.j2").render(fields=fields, policy=policy, lists=lists)


def write_plan(plan: Plan, folder: Path) -> None:
    files = {Path(PLAN_FILE): dump_plan(plan), Path(REPORT_FILE): render_report(plan)}
    for move in plan.moves:
        files[manifest_path(move)] = _template("eviction.yaml.j2").render(
            eviction(plan, move), is_surge=move.action == "surge"
        )
    for cordon in plan.cordons:
        files[cordon_path(cordon)] = _template("cordon.yaml.j2").render(cordon_manifest(cordon))
    with whole_folder(folder, "plan", is_plan) as scratch:
        for parent in {path.parent for path in files}:
            (scratch / parent).mkdir(parents=True, exist_ok=True)
        for path, text in files.items():
            (scratch / path).write_bytes(text.encode())


def is_plan(folder: Path) -> bool:
    """Whether the folder holds a plan and nothing else."""
    names = [entry.name for entry in folder.iterdir()]
    return PLAN_FILE in names and all(map(_OURS.fullmatch, names))


def read_plan(folder: Path) -> Plan:
    file = folder / PLAN_FILE
    try:
        return parse_plan(file.read_bytes(), str(file))
    except OSError as error:
        raise InputError(
            f"{file}: {error.strerror}; make a plan with `resettle plan SNAPSHOT --out PLAN`"
        ) from error


def parse_plan(text: bytes, source: str) -> Plan:
    try:
        loader = bounded_yaml.Loader(text)
        loader.max_values = len(text)  # which only aliases can pass
        documents = [loader.value(start) for start in loader.documents()]
        if len(documents) != 1:
            raise ValueError(f"expected one YAML document, found {len(documents)}")
        plan = upgrade(documents[0], source)
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{source}: not a valid plan: {' '.join(str(error).split())}") from error
    if plan.taken_at.tzinfo is None or plan.expires_at.tzinfo is None:
        raise InputError(f"{source}: not a valid plan: takenAt and expiresAt need a time zone")
    if bare := next((move for move in plan.moves if not move.mends), None):
        raise InputError(f"{source}: not a valid plan: the move of {bare.key} mends nothing")
    return plan


def _file_name(name: str) -> str:
    """A valid name stays as it is. Whatever else a dump holds stays one path segment."""
    safe = re.sub(r"^\.", "%2E", quote(name, safe="")) or "%"
    if len(safe) <= _LONGEST_FILE_NAME:
        return safe
    return f"{safe[:_LONGEST_FILE_NAME]}~{hashlib.sha256(name.encode()).hexdigest()[:16]}"


def _flow(value: object) -> str:
    """A value on one line, which no text in it can break out of."""
    if isinstance(value, str) and _PLAIN.fullmatch(value) and value.lower() not in _YAML_WORDS:
        return value
    encoded = msgspec.json.encode(value)
    text = (encoded if isinstance(value, str) else msgspec.json.format(encoded, indent=0)).decode()
    return _NOT_YAML.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


@cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["flow"] = _flow
    return environment.get_template(name)
