from datetime import UTC, datetime, timedelta

import pytest

from resettle.errors import InputError
from resettle.policy.model import Settings
from resettle.records.documents import CordonEntry, Entry, Lift, Receipt, Subject, Veto
from resettle.records.folder import add_record, read_receipt, read_records, write_receipt
from resettle.records.holds import read_holds

START = datetime(2026, 3, 1, tzinfo=UTC)
HOUR = timedelta(hours=1)
SPREAD = "RemovePodsViolatingTopologySpreadConstraint"
WEB = {"namespace": "shop", "workload": "Deployment/web"}


def entry(hours, rule=SPREAD, **given):
    evicted = {"outcome": "evicted", "evicted_at": START + hours * HOUR}
    return Entry(**WEB, pod="web-0", uid="u", rule=rule, **evicted | given)


def receipt(hours, *entries, cluster="prod", plan=None):
    return Receipt(
        format_version=1,
        cluster=cluster,
        plan_digest=plan or f"sha256:{hours}",
        status="applied",
        started_at=START + hours * HOUR,
        evictions=entries or (entry(hours),),
    )


def veto(hours):
    subjects = (Subject(**WEB, rule=SPREAD),)
    return Veto(
        format_version=1, cluster="prod", vetoed_at=START + hours * HOUR, workloads=subjects
    )


@pytest.fixture
def holds(tmp_path):
    """The holds at an hour, as (reason, rule, the hour at which it ends)."""

    def at(hours, records, **settings):
        for record in records:
            add_record(record, tmp_path)
        found = read_holds(tmp_path, "prod", Settings(**settings), START + hours * HOUR)
        assert all((hold.namespace, hold.workload) == tuple(WEB.values()) for hold in found)
        return [(hold.reason, hold.rule, (hold.until - START) / HOUR) for hold in found]

    return at


def test_a_moved_workload_cools_down_for_every_rule(holds):
    assert holds(0.5, [receipt(0)]) == [("cooldown", None, 1)]
    assert holds(1, []) == []


@pytest.mark.parametrize(
    "record",
    [
        receipt(0, cluster="staging"),
        receipt(0, entry(0, outcome="skipped", evicted_at=None)),
        receipt(0, entry(0, replacement="none")),
    ],
    ids=["another cluster", "skipped", "a finished pod"],
)
def test_what_moved_nothing_here_holds_nothing(holds, record):
    assert holds(0.5, [record]) == []


def test_a_lift_ends_a_veto_even_as_its_receipt_repeats_it_but_not_a_later_one(holds):
    first = veto(0)
    first.plan_digest = "sha256:first"
    lift = Lift(format_version=1, cluster="prod", lifted_at=START + HOUR, workloads=first.workloads)
    repeated = receipt(2, entry(2, outcome="vetoed", evicted_at=None), plan="sha256:first")
    assert holds(3, [first, lift, repeated]) == []
    assert holds(5, [veto(4)]) == [("vetoed", SPREAD, 4 + 7 * 24)]


def test_an_unanswered_request_counts_as_a_move(holds):
    in_doubt = entry(0, outcome="requested", evicted_at=None, requested_at=START)
    assert holds(0.5, [receipt(0, in_doubt)]) == [("cooldown", None, 1)]


def test_the_hold_doubles_each_time_the_finding_returns(holds):
    assert holds(3.5, [receipt(0), receipt(2)]) == [("cooldown", SPREAD, 4)]
    assert holds(6.5, [receipt(5)]) == [("cooldown", SPREAD, 9)]


def test_the_back_off_stops_at_a_week(holds):
    assert holds(100, [receipt(2 * n) for n in range(45)]) == [("cooldown", SPREAD, 88 + 168)]


def test_a_quiet_day_forgives(holds):
    assert holds(40.5, [receipt(0), receipt(2), receipt(40)]) == [("cooldown", None, 41)]


@pytest.mark.parametrize(
    "records",
    [
        [receipt(0, plan="same"), receipt(2, plan="same")],
        [receipt(0, entry(0, leaves_finding=True)), receipt(2)],
        [receipt(0, entry(0), entry(0, outcome="skipped", evicted_at=None)), receipt(2)],
        [receipt(n, entry(n, rule="PodLifeTime")) for n in (0, 2)],
    ],
    ids=["two runs of a plan", "a capped plan", "a plan cut short", "a rule that recurs"],
)
def test_finishing_a_job_is_not_a_return(holds, records):
    assert holds(2.5, records) == [("cooldown", None, 3)]


def test_a_cooldown_of_zero_switches_the_back_off_off_too(holds):
    assert holds(2, [receipt(0), receipt(2)], cooldown_seconds=0) == []


def test_the_latest_veto_holds_its_rule_and_comes_first(holds):
    records = [receipt(5), veto(0), veto(3)]
    assert holds(5, records) == [("vetoed", SPREAD, 171), ("cooldown", None, 6)]
    assert holds(171, []) == []


def test_a_manifest_deleted_before_apply_is_a_veto(holds):
    vetoed = entry(0, outcome="vetoed", evicted_at=None)
    assert holds(1, [receipt(0, vetoed)], veto_seconds=7200) == [("vetoed", SPREAD, 2)]


def test_records_survive_a_round_trip_and_are_added_once(tmp_path):
    files = [add_record(record, tmp_path) for record in (receipt(0), veto(1), receipt(0))]
    assert files[0] == files[2]
    assert files[1].relative_to(tmp_path).as_posix().startswith("2026-03/veto-20260301T010000Z-")
    assert list(read_records(tmp_path)) == [receipt(0), veto(1)]


def test_a_folder_of_applied_plans_serves_as_records(tmp_path):
    write_receipt(receipt(0), tmp_path / "monday")
    write_receipt(receipt(1), tmp_path / ".git")
    (tmp_path / "renovate.json").write_text("[]")
    assert list(read_records(tmp_path)) == [read_receipt(tmp_path / "monday")] == [receipt(0)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"record": "veto", "formatV', "not a readable receipt or veto"),
        (b"\xff\xfe", "not a readable receipt or veto"),
        (b'{"record": "veto", "formatVersion": 1}', "missing required field `cluster`"),
        (b'{"record": "pardon", "formatVersion": 2}', "format 2 is newer"),
    ],
)
def test_a_damaged_record_is_refused_by_name(tmp_path, content, cause):
    (tmp_path / "veto-1.json").write_bytes(content)
    with pytest.raises(InputError, match=f"veto-1.json: .*{cause}"):
        list(read_records(tmp_path))


def test_a_mistyped_folder_is_not_taken_for_an_empty_one(tmp_path):
    with pytest.raises(InputError, match="recrods: does not exist"):
        read_holds(tmp_path / "recrods", "prod", Settings(), START)


def test_a_node_is_held_if_its_own_consolidation_was_vetoed(tmp_path):
    record = receipt(0, entry(0, outcome="skipped", evicted_at=None))
    record.cordons = (
        CordonEntry(node="a1", purpose="consolidate", outcome="vetoed"),
        CordonEntry(node="a2", purpose="consolidate", outcome="vetoed", reason="after-vetoed"),
        CordonEntry(node="a3", purpose="drain", outcome="vetoed"),
    )
    add_record(record, tmp_path)
    (hold,) = read_holds(tmp_path, "prod", Settings(), START + HOUR)
    assert (hold.namespace, hold.workload, hold.rule) == ("", "Node/a1", "ConsolidateNodes")
