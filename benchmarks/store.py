"""How long the skew-history query takes on a store of 3 clusters with 100 snapshots each.

    python -m benchmarks.store [--distinct N] [--keep FOLDER]

Each snapshot has 100 nodes and 2,000 pods, in 200 spread workloads of 20 namespaces. To keep the
set-up short, each cluster goes through N distinct states, whose files are then copied to the
other times. With --distinct 100 every snapshot is evaluated by itself.
"""

import argparse
import csv
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import datetime, timedelta
from pathlib import Path

from resettle.policy.load import load_policy
from resettle.store.layout import Write, snapshots_in, tables_in
from resettle.store.location import open_store
from resettle.store.write import add_snapshot
from tests.builders import TAKEN_AT, manifests, snapshot_of

CLUSTERS, SNAPSHOTS, NAMESPACES, WORKLOADS, REPLICAS = 3, 100, 20, 200, 10
NODES = [f"{'abc'[index % 3]}{index}" for index in range(100)]
LIMIT_SECONDS = 2
RUNS = 5


def random_state(seed):
    """A cluster's manifests, and each namespace's worst skew as counted here, without SQL."""
    chance, workloads, worst = random.Random(seed), {}, {}
    for index in range(WORKLOADS):
        namespace, homes = f"team-{index % NAMESPACES}", chance.sample(NODES, REPLICAS)
        workloads[f"app-{index}"] = {
            "namespace": namespace,
            "pods": dict.fromkeys(homes, 1),
            "spread": [{"topologyKey": "zone"}],
        }
        counts = [sum(home[0] == zone for home in homes) for zone in "abc"]
        worst[namespace] = max(worst.get(namespace, 0), max(counts) - min(counts))
    return manifests({name: {} for name in NODES}, workloads), worst


def fill(location, distinct):
    """Returns the right answer."""
    store, policy, expected = open_store(location), load_policy(None, print), {}
    for cluster in (f"cluster-{number}" for number in range(CLUSTERS)):
        states = []
        for index in range(SNAPSHOTS):
            taken_at = TAKEN_AT + timedelta(hours=index)
            if index < distinct:
                items, worst = random_state(f"{cluster}/{index}")
                add_snapshot(store, snapshot_of(items, cluster, taken_at), policy)
                states.append((snapshots_in(store)[-1], worst))
            else:
                original, worst = states[index % distinct]
                copy = Write.new(cluster, taken_at)
                for table in reversed(tables_in(store)):
                    store.put(copy.file(table), store.get(original.file(table)))
            expected |= {(cluster, namespace, taken_at): skew for namespace, skew in worst.items()}
    return expected


def timed_query(location):
    """The whole process, from start to exit."""
    command = [sys.executable, "-m", "resettle", "query", location]
    started = time.perf_counter()
    output = subprocess.check_output(
        [*command, "--recipe", "skew-history", "--format", "csv"], text=True
    )
    seconds = time.perf_counter() - started
    rows = list(csv.reader(output.splitlines()))[1:]
    return seconds, {(row[0], row[1], datetime.fromisoformat(row[2])): int(row[3]) for row in rows}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--distinct", type=int, default=5, metavar="N")
    parser.add_argument("--keep", metavar="FOLDER", help="build the store here, and leave it")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        location = options.keep or scratch
        expected = fill(location, options.distinct)
        size = sum(file.stat().st_size for file in Path(location).rglob("*.parquet"))
        before = os.times()
        times, answers = zip(*(timed_query(location) for _ in range(RUNS)), strict=True)
        after = os.times()
    busy = after.children_user + after.children_system
    busy -= before.children_user + before.children_system
    if any(answer != expected for answer in answers):
        sys.exit("the query's answer is wrong")
    median = statistics.median(times)
    print(f"{CLUSTERS * SNAPSHOTS} snapshots, {size / 2**20:.0f} MiB, {len(expected)} rows")
    print(f"skew-history: median {median:.2f} s of {RUNS}, {min(times):.2f} to {max(times):.2f} s")
    print(f"processor time {busy / RUNS:.2f} s a run, load average {os.getloadavg()[0]:.1f}")
    sys.exit(median > LIMIT_SECONDS)


if __name__ == "__main__":
    main()
