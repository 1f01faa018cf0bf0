"""Plan for a seeded cluster, change it, apply the plan to it on paper, and check the promises.

python -m tests.planning.promises --seeds 200
"""

import argparse
import copy
import random
import sys
from collections import Counter
from itertools import groupby

from resettle.apply.verdicts import judge, nodes_to_keep
from resettle.plan.planner import plan_in_full
from resettle.plan.recheck import kept_volumes_in, replan
from resettle.planfile.verify import Reviewed, review
from resettle.policy.load import from_document
from tests.builders import snapshot_of
from tests.planning.promise_checks import Going, losses, make_moves
from tests.planning.promised_worlds import World, workload_of

DRAIN = {"drain": ["pool=old"]}
KINDS = {
    "mend": ({"extends": "recommended"}, {}),
    "drain": ({"extends": "recommended"}, DRAIN),
    "until-empty": (
        {"extends": "recommended", "drainPolicy": "maintenance"},
        DRAIN | {"until_empty": True},
    ),
    "consolidate": ({"extends": "consolidate"}, {}),
}
# The harms that each kind may do, once its plan has shown this risk for the workload.
OF_DRAINS = {
    "Service dark": "last-of-service",
    "image deployed": "new-image",
    "only on spot": "to-spot",
}
ALLOWED = {"drain": OF_DRAINS, "until-empty": OF_DRAINS | {"data lost": "loses-data"}}


class Play:
    def __init__(self, seed):
        self.tally, self.breaches = Counter(), []
        self._kind, chance = list(KINDS)[seed % len(KINDS)], random.Random(seed)
        settings, options = KINDS[self._kind]
        self._world = world = World(chance, has_drift=self._kind == "mend")
        policy = from_document({"resettle": settings}, "policy.yaml")
        self._plan = plan = plan_in_full(self._snapshot(), policy, **options).plan
        in_force, left = from_document(plan.policy, "plan"), review(plan, lambda path: True)
        self._reviewed = Reviewed(**vars(left), policy=in_force, digest="")

        as_planned = copy.deepcopy(world)
        for move in plan.moves:
            self._make(as_planned, "plan", [(move, move.predicted_node)])
        self._call_empty(as_planned, "plan", {c.node for c in plan.cordons if not c.remaining})

        world.change(chance.randint(3, 8))
        self._apply()

    def _snapshot(self):
        return snapshot_of(self._world.items, captured="all")

    def _apply(self):
        world, reviewed, moves = self._world, self._reviewed, list(self._plan.moves)
        kept = nodes_to_keep(self._snapshot(), reviewed, moves)
        self.tally["nodes kept by the recheck"] += len(kept)
        cordons = [each for each in self._plan.cordons if each.node not in kept]
        closed = [each.node for each in cordons]
        if self._plan.until_empty:
            while moves := replan(
                self._snapshot(), reviewed, cordons, closed, waits_for_jobs=False
            ).moves:
                wave = [move for move in moves if move.wave == moves[0].wave]
                if len(self._round(wave, moves, cordons)) == len(wave):
                    break
        else:
            moves = [move for move in moves if move.node not in kept]
            for _, group in groupby(list(moves), key=lambda move: move.wave):
                wave = list(group)
                while wave:
                    waiting = self._round(wave, moves, cordons)
                    moves = [move for move in moves if move in waiting or move not in wave]
                    wave = waiting
        in_use = {p["spec"]["nodeName"] for p in world.all("Pod") if workload_of(p) != "store"}
        self._call_empty(world, "apply", {*closed} - in_use - {*kept_volumes_in(self._snapshot())})

    def _round(self, wave, still_open, cordons):
        """Returns the moves that wait."""
        verdicts = judge(self._snapshot(), self._reviewed, wave, still_open, cordons)
        self.tally.update(f"skipped: {each.reason}" for each in verdicts if each.action == "skip")
        going = [(each.move, each.predicted_node) for each in verdicts if each.action == "go"]
        self._make(self._world, "apply", going)
        return [each.move for each in verdicts if each.action == "wait"]

    def _make(self, world, stage, landings):
        self.tally.update(f"{stage}: {move.action}" for move, _ in landings)
        going = [Going(move.pod, move.action == "surge", node) for move, node in landings]
        for workload, harm in make_moves(world, going):
            own = (move for move in self._plan.moves if move.workload.endswith(f"/{workload}"))
            if any(ALLOWED.get(self._kind, {}).get(harm) in move.risks for move in own):
                self.tally[f"reviewed: {harm}"] += 1
            else:
                self.breaches.append(f"{self._kind}, at {stage}: {workload}: {harm}")

    def _call_empty(self, world, stage, nodes):
        self.tally[f"{stage}: empty nodes"] += len(nodes)
        for loss in losses(world, nodes, self._kind == "consolidate"):
            self.breaches.append(f"{self._kind}, at {stage}: {sorted(nodes)} would lose {loss}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--first", type=int, default=0)
    options, tally = parser.parse_args(), Counter(breaches=0)
    for seed in range(options.first, options.first + options.seeds):
        play = Play(seed)
        tally.update(play.tally, breaches=len(play.breaches))
        for breach in play.breaches:
            print(f"seed {seed}: {breach}", flush=True)
    for name, count in sorted(tally.items()):
        print(f"{count:6}  {name}")
    return int(tally["breaches"] > 0)


if __name__ == "__main__":
    sys.exit(main())
