"""Usage: timed_replan.py SNAPSHOT PLAN. Prints both times that one wave of a drain takes to plan.

As in the applier, the emptying of a few nodes is planned anew, from a snapshot in memory.
"""

import sys
import time
from pathlib import Path

from resettle.plan.recheck import replan
from resettle.planfile.verify import verify_plan
from resettle.snapshot.folder import Snapshot, in_memory, open_snapshot

if __name__ == "__main__":
    stored, reviewed = open_snapshot(Path(sys.argv[1])), verify_plan(Path(sys.argv[2]))
    snapshot = Snapshot(stored.info, {name: in_memory(t) for name, t in stored.tables.items()})
    cordons = reviewed.plan.cordons
    nodes = [cordon.node for cordon in cordons[: reviewed.plan.drain.nodes_at_a_time]]
    start = time.perf_counter(), time.process_time()
    if not replan(snapshot, reviewed, cordons, nodes, waits_for_jobs=True).moves:
        sys.exit("the wave has no moves")
    print(time.perf_counter() - start[0], time.process_time() - start[1])
