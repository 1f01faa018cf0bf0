"""What is written and printed about a reserve."""

from pathlib import Path, PurePosixPath

import yaml

from resettle.advise.folder import README, TITLE, Dumper, write_files
from resettle.advise.reserve.placeholder import manifests
from resettle.advise.reserve.result import Reserve
from resettle.model.constraints import HOSTNAME
from resettle.planfile.report import template
from resettle.planfile.savings import monthly
from resettle.planfile.wording import counted
from resettle.snapshot.rows import SnapshotInfo

RESERVE = "reserve.yaml"


class _Plain(Dumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def write_reserve(reserve: Reserve, info: SnapshotInfo, folder: Path) -> None:
    label, namespaces = reserve.scope
    domain = "node" if label == HOSTNAME else "zone" if label.endswith("/zone") else None
    readme = template("advise/reserve/README.md.j2").render(
        title=TITLE, reserve=reserve, totals=reserve.totals, info=info, domain=domain
    )
    files = {PurePosixPath(README): readme}
    if reserve.has_groups or reserve.replicas:
        notes = {"resettle.io/reserve": label}
        if namespaces is not None:
            notes["resettle.io/reserve-namespaces"] = ",".join(namespaces)
        text = yaml.dump_all(manifests(reserve.replicas, notes), Dumper=_Plain, sort_keys=False)
        files[PurePosixPath(RESERVE)] = f"{TITLE}: a reserve. {README} says what it is for.\n{text}"
    write_files(files, folder)


def summary(reserve: Reserve) -> str:
    totals, more = reserve.totals, reserve.totals.nodes - reserve.totals.nodes_today
    by_hand = sum(each.nodes for each in reserve.additions if each.group is None)
    if reserve.has_groups or reserve.replicas:
        changes = (
            f"{counted(totals.changed, 'Deployment')} to change" if totals.changed else "no change"
        )
        words = [f"{counted(totals.placeholders, 'placeholder')}, {changes}."]
        words += [f"Add {counted(by_hand, 'node')} yourself."] * bool(by_hand)
    else:
        what = f"Add {counted(by_hand, 'node')} instead." if by_hand else "No node needs adding."
        words = ["There is no autoscaler, so placeholders would add nothing.", what]
    money = ""
    if more and totals.hourly is not None and totals.hourly_today is not None:
        change = totals.hourly - totals.hourly_today
        money = f", {monthly(abs(change))} {'less' if change < 0 else 'more'} a month"
    words.append(
        f"Nodes: {totals.nodes_today} today, {totals.nodes} then{money}; "
        f"the lower bound is {totals.least_nodes}."
    )
    if totals.pods_left_out:
        words.append(f"Up to {counted(totals.pods_left_out, 'pod')} would still not come back.")
    if reserve.crowded_out:
        words.append("Pods of other namespaces could take the room first.")
    return " ".join(words)
