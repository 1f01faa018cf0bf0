"""How each kind of controller gets from the pods that it has to those that it wants."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence

from resettle.manifests.sandbox import NODE_DOWN, Sandbox
from resettle.refusal import Refusal
from resettle.snapshot import rows


def scaled(given: str, total: int, *, rounds_up: bool) -> int:
    """A count, or a percentage of `total`."""
    if not given.endswith("%"):
        return int(given)
    share = int(given[:-1]) * total
    return -(-share // 100) if rounds_up else share // 100


class Controller(ABC):
    """`old` pods are to be replaced, and `current` ones kept. It makes new ones from `unmade`.

    Those that are `stranded` are on a node that is down, where a deleted pod never goes.
    """

    def __init__(
        self,
        sandbox: Sandbox,
        owner: rows.Owner,
        old: Sequence[int],
        current: Sequence[int],
        unmade: Sequence[int],
        stranded: Sequence[int],
    ) -> None:
        self.sandbox, self.owner = sandbox, owner
        self.old, self.current, self.unmade = list(old), list(current), list(unmade)
        self.stranded = list(stranded)
        self.wanted = 1 if owner.replicas is None else owner.replicas
        self.refusal: Refusal | None = None  # why the last pod that it asked for was not made
        self.obstacle: Refusal | None = None  # a node that is down, for which it waits
        self.start()

    def start(self) -> None:  # noqa: B027
        """For what a kind works out once."""

    @abstractmethod
    def step(self) -> bool:
        """Make or delete what it can before the scheduler's turn. False if it can only wait."""

    @property
    def pods(self) -> list[int]:
        return self.old + self.current

    @property
    def limit(self) -> str:
        """What keeps it from going on while a new pod is not Ready, in words."""
        return "it replaces a pod only once the one before is Ready"

    def wait_for(self, pod: int, words: str) -> bool:
        """`words` say what a stranded pod does to it."""
        node = self.sandbox.node_name(pod) or self.sandbox.pinned_node(pod)
        remedy = f"bring {node} back, or delete it"
        self.obstacle = Refusal(NODE_DOWN, f"the node {node} is not Ready, and {words}", remedy)
        return False

    def make(self, pod: int) -> bool:
        self.refusal = self.sandbox.make(pod)
        if self.refusal is None:
            self.unmade.remove(pod)
            self.current.append(pod)
        return self.refusal is None

    def delete(self, pods: Sequence[int]) -> bool:
        for pod in list(pods):
            (self.old if pod in self.old else self.current).remove(pod)
            self.sandbox.delete(pod)
            if self.sandbox.is_down(pod):
                self.stranded.append(pod)
        return bool(pods)


class Deployment(Controller):
    """It also serves for a ReplicaSet or a Job, which have no old pods to keep."""

    def start(self) -> None:
        self._surge = scaled(self.owner.max_surge or "25%", self.wanted, rounds_up=True)
        self._given = self.owner.max_unavailable or "25%"
        self._unavailable = scaled(self._given, self.wanted, rounds_up=False) or int(
            not self._surge
        )
        self._is_rollout = bool(self.old)
        self._asked = len(self.current)  # the replicas of its new ReplicaSet

    @property
    def limit(self) -> str:
        is_rounded = self._given != str(self._unavailable)
        rounded = f", which comes to {self._unavailable} of {self.wanted}" if is_rounded else ""
        return f"maxUnavailable is {self._given}{rounded}"

    def step(self) -> bool:
        if self.owner.update_strategy != "RollingUpdate" and self.old:
            return self.delete(list(self.old))
        if self.owner.update_strategy == "Recreate" and self._is_rollout and self.stranded:
            return self.wait_for(
                self.stranded[0], "Recreate waits until the old pod there has gone"
            )
        has_changed = False
        while self._scale_current() | self._scale_old():
            has_changed = True
        return has_changed

    def _scale_current(self) -> bool:
        allowed = self.wanted + self._surge - len(self.old)
        self._asked = min(self.wanted, max(self._asked, allowed))
        has_changed = self._shed(self.current, len(self.current) - self._asked)
        while len(self.current) < self._asked and self.make(self.unmade[0]):
            has_changed = True
        return has_changed

    def _scale_old(self) -> bool:
        ready = sum(map(self.sandbox.is_ready, self.current)) if self.old else 0
        return self._shed(self.old, len(self.old) + ready - (self.wanted - self._unavailable))

    def _shed(self, pods: list[int], count: int) -> bool:
        """A ReplicaSet first deletes what serves least, then what shares a node with the most."""
        if count <= 0 or not pods:
            return False
        sandbox = self.sandbox
        siblings = Counter(map(sandbox.node_of, self.pods))

        def worth(pod: int) -> tuple[bool, bool, bool, int, int, int]:
            node, cost = sandbox.node_of(pod), sandbox.deletion_cost(pod)
            is_made = not sandbox.is_unmade(pod)
            return is_made, node >= 0, sandbox.is_ready(pod), cost, -siblings[node], -pod

        return self.delete(sorted(pods, key=worth)[:count])


class Rollout(Deployment):
    """Of an Argo Rollout only the end is played, when all its pods are new."""

    def step(self) -> bool:
        return self.delete(list(self.old)) or super().step()


class StatefulSet(Controller):
    def start(self) -> None:
        first, ordinal = self.owner.first_ordinal, self.sandbox.ordinal
        self._ordinals = range(first, first + self.wanted)
        self._spare = {ordinal(pod): pod for pod in self.unmade}
        self._pods = {ordinal(pod): pod for pod in self.pods}
        for pod in [pod for pod in self.old if 0 <= ordinal(pod) - first < self.owner.partition]:
            self.old.remove(pod)
            self.current.append(pod)

    def step(self) -> bool:
        has_made = False
        stranded = {self.sandbox.ordinal(pod): pod for pod in self.stranded}
        for ordinal in self._ordinals:
            if ordinal in stranded:
                self.wait_for(stranded[ordinal], "the old pod there must go before another is made")
            elif ordinal not in self._pods and self.make(self._spare[ordinal]):
                self._pods[ordinal], has_made = self._spare[ordinal], True
            if self.owner.is_ordered and not self._is_ready(ordinal):
                if ordinal in self._pods and self.sandbox.is_down(self._pods[ordinal]):
                    self.wait_for(self._pods[ordinal], "it waits for its pod there")
                return has_made
        beyond = [ordinal for ordinal in self._pods if ordinal not in self._ordinals]
        if has_made or self.delete([self._pods.pop(ordinal) for ordinal in beyond]):
            return True
        for ordinal in reversed(self._ordinals):
            if self._pods.get(ordinal) in self.old:
                return self.delete([self._pods.pop(ordinal)])
            if not self._is_ready(ordinal):
                break
        return False

    def _is_ready(self, ordinal: int) -> bool:
        return ordinal in self._pods and self.sandbox.is_ready(self._pods[ordinal])


class DaemonSet(Controller):
    def start(self) -> None:
        home, is_down = self.sandbox.pinned_node, self.sandbox.is_down
        spare = {home(pod): pod for pod in self.unmade if self.sandbox.suits(pod)}
        self._surge = scaled(self.owner.max_surge or "0", len(spare), rounds_up=True)
        self._given = self.owner.max_unavailable or "1"
        self._most = self._surge or max(scaled(self._given, len(spare), rounds_up=True), 1)
        # A node that is down is never updated. It counts as unavailable if it has or needs a pod.
        self.stranded += filter(is_down, self.pods)
        self.old, self.current = (
            [p for p in e if not is_down(p)] for e in (self.old, self.current)
        )
        down = {home(pod): pod for pod in (*self.stranded, *filter(is_down, spare.values()))}
        self._down = [] if self._surge else list(down.values())
        spare = {node: pod for node, pod in spare.items() if node not in down}
        self.wanted = len(spare)
        self._old = {home(pod): pod for pod in self.old}
        self._unwanted = [pod for pod in self.old if home(pod) not in spare]
        for pod in self.current:
            spare.pop(home(pod), None)
        # Nodes that have no Ready pod are served at once, and the others take turns.
        self._begun = [pod for node, pod in spare.items() if not self._has_ready_pod(node)]
        self._waiting = [pod for node, pod in spare.items() if self._has_ready_pod(node)][::-1]

    @property
    def limit(self) -> str:
        return f"maxSurge is {self._surge}" if self._surge else f"maxUnavailable is {self._given}"

    def step(self) -> bool:
        sandbox, has_changed = self.sandbox, self.delete(self._unwanted)
        self._unwanted = []
        for pod in [pod for pod in self._begun if sandbox.is_ready(pod)]:
            self._begun.remove(pod)
            has_changed |= self._delete_old(sandbox.pinned_node(pod))
        while self._waiting and len(self._begun) + len(self._down) < self._most:
            self._begun.append(self._waiting.pop())
        if self._waiting and not self._begun:
            like = f", like {len(self._down) - 1} more" * (len(self._down) > 1)
            self.wait_for(self._down[0], f"so counts as unavailable{like}")
        for pod in self._begun:
            node = sandbox.pinned_node(pod)
            if node in self._old and not (self._surge and self._has_ready_pod(node)):
                has_changed |= self._delete_old(node)
            elif not sandbox.exists(pod):
                has_changed |= self.make(pod)
        return has_changed

    def _has_ready_pod(self, node: str | None) -> bool:
        return node in self._old and self.sandbox.is_ready(self._old[node])

    def _delete_old(self, node: str | None) -> bool:
        return node in self._old and self.delete([self._old.pop(node)])


CONTROLLERS: dict[str, type[Controller]] = {
    each.__name__: each for each in (Rollout, StatefulSet, DaemonSet)
}
