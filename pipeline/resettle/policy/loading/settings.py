"""The keys under `resettle:`."""

import re
import zoneinfo

from resettle.policy.model import (
    UNSAFE_RISKS,
    AutoMerge,
    Brake,
    DisposableVolumes,
    Drain,
    Outage,
    Pace,
    Price,
    Surge,
    Window,
)
from resettle.policy.ready import named_policy, ready_files
from resettle.policy.syntax import durations
from resettle.policy.syntax.kubernetes import (
    COUNT,
    DURATION,
    FLAG,
    NAME,
    NAMES,
    PERCENT,
    SELECTOR_TEXT,
)
from resettle.policy.syntax.types import (
    Choice,
    Key,
    ListOf,
    MapOf,
    Number,
    Parsed,
    Record,
    Section,
    Text,
    Unread,
    group,
)
from resettle.policy.syntax.value import Value, suggestion

DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
OPT_OUTS = (
    "descheduler.alpha.kubernetes.io/prefer-no-eviction",
    "karpenter.sh/do-not-disrupt",
    "cluster-autoscaler.kubernetes.io/safe-to-evict",
)
_TIME = r"([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00"
_MINUTES_A_DAY = 24 * 60


def _parse_day(text: str) -> int:
    for number, day in enumerate(DAYS):
        if text.capitalize() in (day, day[:3]):
            return number
    raise ValueError("expected a day such as Mon or Monday")


def _parse_time(text: str) -> int:
    if not re.fullmatch(_TIME, text):
        raise ValueError("expected a time of day such as 22:30")
    hours, minutes = text.split(":")
    return int(hours) * 60 + int(minutes)


def format_time(minute: int) -> str:
    return f"{minute // 60:02}:{minute % 60:02}"


def _parse_time_zone(text: str) -> str:
    # `localtime` is a file beside the zones on some systems, and differs between machines.
    zones = zoneinfo.available_timezones() - {"localtime"}
    if text in zones:
        return text
    hint = suggestion(text, zones)
    example = f"({hint})" if hint.startswith("did") else "such as Europe/Paris"
    raise ValueError(f"expected an IANA time zone {example}")


def _parse_expiry(text: str) -> int:
    if seconds := durations.parse_duration(text):
        return seconds
    raise ValueError("expected a duration above zero")


_TIME_OF_DAY = Parsed(_parse_time, format_time, _TIME)


class _Window(Record):
    def read(self, value: Value) -> Window:
        attributes = self._section.read(value)
        window = Window(attributes.pop("days", tuple(range(len(DAYS)))), **attributes)
        if not window.days:
            raise value.error("days is empty; leave it out to mean every day")
        if window.start_minute == _MINUTES_A_DAY:
            raise value.error("a window cannot start at 24:00; write 00:00")
        return window


_WINDOW = _Window(
    Window,
    days=Key("days", ListOf(Parsed(_parse_day, lambda number: DAYS[number][:3]))),
    start=Key("start_minute", _TIME_OF_DAY, is_required=True),
    end=Key("end_minute", _TIME_OF_DAY, is_required=True),
    timeZone=Key("time_zone", Parsed(_parse_time_zone, str)),
)
_VOLUMES = Record(
    DisposableVolumes,
    memoryBacked=Key("memory_backed", FLAG),
    annotated=Key("annotated", FLAG),
    names=Key("names", NAMES),
    ofDeployments=Key("of_deployments", FLAG),
    ephemeral=Key("ephemeral", FLAG),
)
_BRAKE = Record(
    Brake,
    notReadyNodesPercent=Key("not_ready_nodes_percent", PERCENT),
    unexpectedPendingPods=Key("unexpected_pending_pods", COUNT),
    failures=Key("failures", COUNT),
)
_EXPIRY = Parsed(_parse_expiry, durations.format_duration, durations.PATTERN)
_OUTAGE = Record(
    Outage,
    toleratedNodes=Key("tolerated_nodes", COUNT),
    toleratedPercent=Key("tolerated_percent", PERCENT),
)
_SURGE = Record(
    Surge,
    when=Key("when", Choice("never", "needed", "always")),
    waitForNode=Key("wait_for_node_seconds", _EXPIRY),
    criticalPods=Key("critical_pods", FLAG),
    settle=Key("settle_seconds", DURATION),
)
_PACE = Record(
    Pace,
    rate=Key("rate", Number(0.001, is_whole=False)),
    concurrency=Key("concurrency", Number(1)),
    readyTimeout=Key("ready_seconds", _EXPIRY),
    budgetTimeout=Key("budget_seconds", DURATION),
)
_DRAIN = Record(
    Drain,
    primaryLabels=Key("primary_labels", ListOf(SELECTOR_TEXT)),
    jobTimeout=Key("job_seconds", DURATION),
    expiry=Key("expiry_seconds", _EXPIRY),
)
_PRICE = Record(
    Price,
    nodeSelector=Key("node_selector", SELECTOR_TEXT),
    hourly=Key("hourly", Number(is_whole=False), is_required=True),
)
_AUTO_MERGE = Record(
    AutoMerge,
    maxMoves=Key("max_moves", COUNT),
    maxMovesPerDay=Key("max_per_day", COUNT),
    namespaces=Key("namespaces", NAMES),
    toleratedRisks=Key("tolerated_risks", ListOf(Choice(*UNSAFE_RISKS))),
)


class _PolicyName(Text):
    def read(self, value: Value) -> str:
        name, path = super().read(value), named_policy(value)
        return name if path == ready_files().get(name) else str(path.absolute())


SETTINGS = Section(
    {
        "extends": Key("", Text()),  # followed before the rest is read
        "certainMovesOnly": Key("certain_moves_only", FLAG),
        "controllers": Key("controllers", NAMES),
        "schedulers": Key("schedulers", MapOf(NAME)),
        "disposableVolumes": Key("disposable_volumes", _VOLUMES),
        "ignoredOptOuts": Key("ignored_opt_outs", ListOf(Choice(*OPT_OUTS))),
        "planExpiry": Key("plan_expiry_seconds", _EXPIRY),
        "maintenanceWindows": Key("maintenance_windows", ListOf(_WINDOW)),
        "evictionsPerWorkload": group(
            atATime=Key("workload_evictions_at_a_time", Number(1)),
            total=Key("workload_evictions_total", COUNT),
        ),
        "cooldown": Key("cooldown_seconds", DURATION),
        "vetoExpiry": Key("veto_seconds", DURATION),
        "brake": Key("brake", _BRAKE),
        "outage": Key("outage", _OUTAGE),
        "surge": Key("surge", _SURGE),
        "downtime": Key("downtime", Choice("allow", "forbid")),
        "moveBystanders": Key("move_bystanders", COUNT),
        "pace": Key("pace", _PACE),
        "namespaceGroups": Key("namespace_groups", MapOf(NAMES)),
        "drainPolicy": Key("drain_policy", _PolicyName()),
        "drain": Key("drain", _DRAIN),
        "prices": Key("prices", ListOf(_PRICE)),
        "steer": Key("steer", FLAG),
        "toSpot": Key("to_spot", Choice("allow", "forbid")),
        "autoMerge": Key("auto_merge", _AUTO_MERGE),
        "rules": Key("rules", ListOf(Unread({"type": "object"}))),
    }
)
