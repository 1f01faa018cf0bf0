"""Scale-ups and zone losses: which pods are Pending once a real autoscaler has come to rest?

A control plane plays many cases at once. Each has a namespace and pools of its own.
"""

import random
from collections import Counter
from dataclasses import replace

from tests.builders import ZONE
from tests.differential.autoscaled.records import deploy, dump, recorded
from tests.support.autoscalers import POOL, ZONES, Pool, autoscaled, is_daemon, labels

CASES_A_CLUSTER = 20
NO_NODE_CAME = "a foretold node did not come"
QUIET_SECONDS = {"karpenter": 35, "cluster-autoscaler": 20}


def draw_pools(dice, case):
    pools = []
    for name in ("general", "special")[: dice.choice((1, 1, 2))]:
        pools.append(
            Pool(
                f"{case}-{name}",
                cpus=dice.choice(((4,), (8,), (8,), (8, 4))),
                zones=dice.choice((ZONES, ZONES, ZONES, ("a", "b"), ("a",), ("b",))),
                least=1,
                labels={"case": case},
                taints=("special",) if name == "special" and dice.random() < 0.7 else (),
            )
        )
    return pools


def draw_workload(dice, case, pools):
    selector, spec = {"case": case}, {}
    given = {"kind": "Deployment", "namespace": case, "pending": dice.randint(2, 5)}
    given["cpu"] = dice.choice(("250m", "500m", "1", "1", "1500m", "2", "3"))
    given["memory"] = dice.choice(("256Mi", "1Gi", "1Gi", "6Gi"))
    if dice.random() < 0.5:
        pool = dice.choice(pools)
        selector[POOL] = pool.name
        spec["tolerations"] = [{"key": key, "operator": "Exists"} for key in pool.taints]
    match dice.choice(("", "", "", "zone", "spread", "spread", "apart")):
        case "zone":
            given["require"] = {"zone": [dice.choice(pools[0].zones)]}
        case "spread":
            policy = dice.choice(("Honor", "Ignore"))
            skew = dice.choice((1, 1, 2))
            given["spread"] = [{"topologyKey": "zone", "maxSkew": skew, "nodeTaintsPolicy": policy}]
        case "apart":
            given |= {"avoid": [{"topologyKey": "host"}], "pending": dice.randint(2, 3)}
    return given | {"spec": spec | {"nodeSelector": selector}}


def draw_case(dice, case):
    pools = draw_pools(dice, case)
    workloads = {f"web{n}": draw_workload(dice, case, pools) for n in range(dice.randint(1, 3))}
    if dice.random() < 0.5:
        spec = {"nodeSelector": {"case": case}, "tolerations": [{"operator": "Exists"}]}
        cpu = dice.choice(("200m", "1"))
        workloads["agent"] = {"kind": "DaemonSet", "namespace": case, "cpu": cpu, "spec": spec}
    return pools, workloads


def limited(dice, pool, nodes):
    """Two pools in five may grow by only a few nodes, or by none."""
    if dice.random() > 0.4:
        return pool
    own = [node for node in nodes if labels(node)[POOL] == pool.name]
    more = dice.randint(0, 2)
    cpus = sum(int(node["status"]["capacity"]["cpu"]) for node in own) + more * max(pool.cpus)
    fullest = max(Counter(labels(node)[ZONE] for node in own).values(), default=1)
    return replace(pool, most=fullest + more, spec={"limits": {"cpu": str(cpus)}})


def play(name, seed):
    """An even seed scales workloads up, and an odd one loses a zone."""
    dice, quiet = random.Random(seed), QUIET_SECONDS[name]
    cases = {f"case{n}": draw_case(dice, f"case{n}") for n in range(CASES_A_CLUSTER)}
    pools = [pool for own, _ in cases.values() for pool in own]
    lost = [dice.choice(ZONES[:2])] if seed % 2 else []
    for given in (g for _, workloads in cases.values() for g in workloads.values() if lost):
        if given["kind"] == "Deployment" and "avoid" not in given:
            given["pending"] *= 3  # so that the other zones lack room
    scale = {
        f"{case}/{workload}": given["pending"] + dice.randint(2, 9)
        for case, (_, workloads) in cases.items()
        for workload, given in workloads.items()
        if not lost and workload != "agent" and (workload == "web0" or dice.random() < 0.4)
    }
    with autoscaled(name) as (cluster, autoscaler):
        for _, workloads in cases.values():
            deploy(cluster, workloads)
        autoscaler.start(pools)
        autoscaler.rest(quiet)
        nodes = cluster.items("Node")
        pools = [limited(dice, pool, nodes) for pool in pools]
        autoscaler.start(pools)
        autoscaler.rest(10)
        dumped, old, before = dump(autoscaler), set(autoscaler.launched), pending(cluster)

        autoscaler.stop()
        for zone in lost:
            autoscaler.lose(ZONE, zone)
        for workload, count in scale.items():
            cluster.patch("Deployment", *workload.split("/"), {"spec": {"replicas": count}})
        cluster.settle(3)
        autoscaler.start(pools, closed_zones=lost)
        autoscaler.rest(quiet)
        new = Counter(own["case"] for node, own in autoscaler.launched.items() if node not in old)
        return dumped, {
            "lose": [f"{ZONE}={zone}" for zone in lost],
            "scale": scale,
            "pending_before": before,
            "pending": pending(cluster),
            "new_nodes": new,
        }


def pending(cluster):
    pods = [p for p in cluster.items("Pod") if not (p["spec"].get("nodeName") or is_daemon(p))]
    return Counter(f"{p['metadata']['namespace']}/{labels(p)['workload']}" for p in pods)


def judge(name, seed, folder):
    """For each case: its name, how it compares, and the rows that differ."""
    snapshot, facts = recorded(folder, lambda: play(name, seed))
    frame = snapshot.simulate(lose=facts["lose"], scale=facts["scale"])
    rows = {
        f"{row['namespace']}/{row['workload'].partition('/')[2]}": row
        for row in frame.to_dicts()
        if row["workload"].startswith("Deployment/")
    }
    real, before = Counter(facts["pending"]), Counter(facts["pending_before"])
    for case in (f"case{n}" for n in range(CASES_A_CLUSTER)):
        own = sorted(key for key in {*rows, *real, *before} if key.startswith(f"{case}/"))
        untouched = {"unknown": 0, "waits_for_node": 0, "at_risk": 0, "why": "it has no row"}
        told = {key: rows.get(key, untouched | {"pending": before[key]}) for key in own}
        wrong = [
            f"{key}: {real[key]} Pending, foretold {row['pending']}, with {row['unknown']} unknown "
            f"and {row['at_risk']} at risk ({row['why']})"
            for key, row in told.items()
            if not row["pending"] <= real[key] <= row["pending"] + row["unknown"]
        ]
        if any(row["waits_for_node"] for row in told.values()) and case not in facts["new_nodes"]:
            yield case, NO_NODE_CAME, wrong
        elif wrong:
            most = sum(row["pending"] + row["unknown"] for row in told.values())
            is_hopeful = sum(real[key] for key in own) > most
            yield case, "more Pending than foretold" if is_hopeful else "others Pending", wrong
        elif any(row["unknown"] for row in told.values()):
            yield case, "agreed, but for unknown pods", []
        else:
            yield case, "agreed", []
