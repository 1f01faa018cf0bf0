"""The harm that a plan's policy allows, in the words that `plan` and `apply` both print."""

from collections.abc import Collection, Iterable, Iterator

from resettle.planfile.document import Move


def goes_dark(risks: Collection[str]) -> bool:
    """Whether a move with these risks leaves its workload with no Ready pod."""
    return "only-replica" in risks or ("stays-pending" in risks and "partly-evicted" not in risks)


def harms(moves: Iterable[Move]) -> list[str]:
    """One line for each workload and each kind of harm."""
    lines = (f"{m.namespace}/{m.workload} {harm}" for m in moves for harm in _harms(m.risks))
    return sorted(set(lines))


def _harms(risks: Collection[str]) -> Iterator[str]:
    if goes_dark(risks):
        until = "a node suits it" if "stays-pending" in risks else "its replacement is Ready"
        yield f"will go dark: it has no Ready pod until {until}"
    if "last-of-service" in risks:
        yield "will leave a Service dark: a moved pod is the last Ready one behind it"
    if "new-image" in risks:
        yield "will get another image: a moved pod comes back with one that it does not run now"
    if "loses-data" in risks:
        yield "will lose data: what a moved pod keeps in a local or ephemeral volume stays behind"
    if "to-spot" in risks:
        yield "may be left only on spot nodes"
