"""The checks that need no cluster."""

import os
from datetime import UTC, datetime, timedelta

import pytest
import yaml
from msgspec.structs import replace

from resettle.planfile.folder import write_plan
from resettle.planfile.verify import verify_plan
from resettle.policy.scheduler.model import SchedulerConfig
from resettle.records.folder import read_receipt, write_receipt
from tests import builders
from tests.apply.stage import NODES, TAINTS, on_a1, resettle, succeed
from tests.planning.plans import make_plan

WEB = "evictions/shop/web-0.yaml"


@pytest.fixture(scope="module")
def plan():
    """web-0, then api-0 that needs its room, then cart-0 that needs api-0's; db-0 stands alone."""
    items = builders.manifests(NODES, {name: on_a1() for name in ("db", "web", "api", "cart")})
    snapshot = builders.snapshot_of(items, taken_at=datetime.now(UTC))
    made = make_plan(snapshot, builders.policy_of({TAINTS: {}}), SchedulerConfig(), [])
    moves = {move.pod: move for move in made.moves}
    chain = (
        replace(moves["db-0"], wave=1),
        replace(moves["web-0"], wave=1),
        replace(moves["api-0"], wave=2, after=("shop/web-0",)),
        replace(moves["cart-0"], wave=3, after=("shop/api-0",)),
    )
    return replace(made, moves=chain)


@pytest.fixture
def folder(plan, tmp_path):
    write_plan(plan, tmp_path / "plan")
    return tmp_path / "plan"


def edit(file, change):
    document = yaml.safe_load(file.read_text())
    change(document)
    file.write_text(yaml.safe_dump(document))


def refusal(folder):
    """Both commands refuse, for one cause, though apply has no cluster to ask."""
    results = [resettle("verify", folder), resettle("apply", folder, "--kubeconfig", folder / "no")]
    assert [result.exit_code for result in results] == [2, 2]
    assert results[1].stderr.endswith(results[0].stderr)
    return results[0].stderr


def test_a_veto_drops_all_that_waits_for_it_and_leaves_the_digest(folder):
    digest = verify_plan(folder).digest
    (folder / WEB).unlink()

    assert succeed("verify", folder).stdout.splitlines()[1:] == [
        "vetoed   shop/web-0",
        "dropped  shop/api-0, which waits for a vetoed move",
        "dropped  shop/cart-0, which waits for a vetoed move",
    ]
    reviewed = verify_plan(folder)
    assert ([move.pod for move in reviewed.approved], reviewed.digest) == (["db-0"], digest)


def test_deleting_the_whole_folder_of_manifests_vetoes_all(folder):
    (folder / "evictions").rename(folder / "old")
    assert "0 to evict, 4 vetoed" in succeed("verify", folder).stdout


def test_what_editors_and_git_do_to_files_changes_nothing(folder):
    before = verify_plan(folder)
    edit(folder / WEB, lambda manifest: manifest["metadata"].update(annotations={"ok": "by me"}))
    for file in folder.rglob("*.yaml"):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    (folder / WEB).write_bytes(
        b"\xef\xbb\xbf---\n# fine\n" + (folder / WEB).read_bytes() + b"---\n"
    )
    (folder / "evictions/.DS_Store").write_bytes(b"\0")
    (folder / "NOTES.md").write_text("Looks fine.")
    assert verify_plan(folder) == before


@pytest.mark.parametrize(
    ("place", "change", "cause"),
    [
        ("metadata", {"name": "db-0"}, "metadata.name is 'db-0', but plan.yaml has 'web-0'"),
        ("metadata", {"namespace": "bank"}, "metadata.namespace is 'bank'"),
        ("deleteOptions", {"preconditions": {"uid": "x"}}, "preconditions.uid is 'x'"),
        ("deleteOptions", {"preconditions": {}}, "deleteOptions.preconditions.uid is missing"),
        ("deleteOptions", {"preconditions": None}, "deleteOptions.preconditions is not a mapping"),
        ("deleteOptions", {"gracePeriodSeconds": 0}, "gracePeriodSeconds is not part of the plan"),
        ("deleteOptions", {"dryRun": ["All"]}, "deleteOptions.dryRun is not part of the plan"),
    ],
)
def test_an_edited_manifest_is_refused(folder, place, change, cause):
    edit(folder / WEB, lambda manifest: manifest[place].update(change))
    message = refusal(folder)
    assert f"{folder / WEB}:" in message
    assert cause in message


@pytest.mark.parametrize(
    ("rewrite", "cause"),
    [
        (lambda text: b"", "to veto it, delete the file"),
        (lambda text: b"# " + text.replace(b"\n", b"\n# "), "to veto it, delete the file"),
        (lambda text: text + b"---\n" + text, "must hold one Eviction, not 2"),
        (lambda text: text + b"kind: Eviction\n", "kind is given twice"),
        (lambda text: text + b"\t{", "not valid YAML"),
        (lambda text: b"\xff" + text, "not UTF-8"),
        (lambda text: b"[]", "the manifest is not a mapping"),
    ],
)
def test_a_malformed_manifest_is_refused(folder, rewrite, cause):
    (folder / WEB).write_bytes(rewrite((folder / WEB).read_bytes()))
    assert cause in refusal(folder)


@pytest.mark.parametrize("name", ["shop/web-1.yaml", "shop/web-0.yaml.off", "a/b/c", "\x1b[2J"])
def test_a_file_that_the_plan_does_not_list_is_refused(folder, name):
    file = folder / "evictions" / name
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes((folder / WEB).read_bytes())
    message = refusal(folder)
    assert "is not listed in plan.yaml" in message
    assert "\x1b" not in message


@pytest.mark.parametrize("name", ["plan.yaml", "README.md", "evictions", "evictions/shop", WEB])
def test_links_are_not_followed(folder, name):
    (folder / name).symlink_to((folder / name).rename(folder.parent / "elsewhere"))
    assert "link" in refusal(folder)


def test_a_pipe_in_a_manifests_place_is_not_opened(folder):
    (folder / WEB).unlink()
    os.mkfifo(folder / WEB)
    assert "special file" in refusal(folder)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda plan: plan.update(formatVersion=99), "newer"),
        (lambda plan: plan["moves"].append(plan["moves"][-1]), "twice"),
        (lambda plan: plan["moves"][0].update(pod="../../nodes/a1"), "../../nodes/a1"),
        (lambda plan: plan["moves"].pop(1), "shop/web-0"),
        (lambda plan: plan["moves"].reverse(), "wave"),
        (lambda plan: plan["moves"][0].update(mends=[]), "mends"),
        (lambda plan: plan["policy"].update(resettle={"cooldown": "soon"}), "cooldown"),
    ],
)
def test_an_inconsistent_plan_is_refused(folder, change, cause):
    edit(folder / "plan.yaml", change)
    message = refusal(folder)
    assert "plan.yaml" in message
    assert cause in message


def test_a_plan_expires_after_a_day_and_gets_one_last_receipt(plan, tmp_path):
    assert plan.expires_at - plan.taken_at == timedelta(hours=24)
    write_plan(replace(plan, expires_at=plan.taken_at), tmp_path)

    assert "the plan expired on" in refusal(tmp_path)
    receipt = read_receipt(tmp_path)
    assert (receipt.status, receipt.is_final) == ("expired", True)
    assert {entry.outcome for entry in receipt.evictions} == {"pending"}

    write_receipt(replace(receipt, status="applied"), tmp_path)
    refusal(tmp_path)
    assert read_receipt(tmp_path).status == "applied"


def test_a_receipt_that_is_a_link_is_neither_read_nor_written_through(plan, tmp_path):
    write_plan(replace(plan, expires_at=plan.taken_at), tmp_path / "plan")
    (tmp_path / "precious").write_text("keep")
    (tmp_path / "plan/receipt.json").symlink_to(tmp_path / "precious")

    assert (
        "not a regular file"
        in resettle("apply", tmp_path / "plan", "--kubeconfig", tmp_path / "no").stderr
    )
    assert (tmp_path / "precious").read_text() == "keep"
    assert read_receipt(tmp_path / "plan").status == "expired"


def test_the_metrics_count_a_critical_pods_victims_by_priority(plan, tmp_path):
    victim = replace(plan.moves[0], makes_room_for="kube-system/dns", priority=-5)
    spared = replace(plan.moves[1], makes_room_for="kube-system/dns", priority=7)
    cluster = replace(plan.cluster, name='a "b"\n')
    folder, file = tmp_path / "plan", tmp_path / "metrics"
    write_plan(
        replace(plan, cluster=cluster, moves=(victim, spared), expires_at=plan.taken_at), folder
    )
    resettle("apply", folder, "--kubeconfig", tmp_path / "no")
    receipt = read_receipt(folder)
    receipt.evictions[0].outcome, receipt.evictions[0].evicted_at = "evicted", plan.taken_at
    write_receipt(receipt, folder)

    resettle("apply", folder, "--kubeconfig", tmp_path / "no", "--metrics-file", file)

    lines = [line for line in file.read_text().splitlines() if line.startswith("resettle_critical")]
    assert lines == [r'resettle_critical_pod_victims{cluster="a \"b\"\n",priority="-5"} 1.0']
