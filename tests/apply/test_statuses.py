"""What the Eviction API may answer, and how the connection may fail."""

import threading

from tests import builders
from tests.apply.stage import READY, on_a1
from tests.support.processes import wait_for
from tests.support.proxy import EXPIRED, Answer, Reset, Stall, failure


def use_up_budget(stage, name):
    """A pod that stays where it is turns unready. Returns how to heal it."""

    def set_ready(status, allowed):
        ready = {"conditions": [{"type": "Ready", "status": status}]}
        stage.cluster.set_status("Pod", "shop", f"{name}-1", ready)
        wait_for(lambda: allowance() == allowed, "the budget's status")

    def allowance():
        return stage.cluster.get("PodDisruptionBudget", "shop", name)["status"][
            "disruptionsAllowed"
        ]

    set_ready("False", 0)
    return lambda: set_ready("True", 1)


BUDGETED = {"pods": {"a1": 1, "b1": 2}, "budget": {"maxUnavailable": 1}}


def test_a_budget_is_waited_for_and_holds_up_no_other_workload(stage):
    stage.prepare({"opens": BUDGETED, "web": on_a1(2)})
    heal = use_up_budget(stage, "opens")
    once = threading.Lock()

    def heal_after_web(request):
        if len(stage.evicted) == 2 and "opens-0" in request.path and once.acquire(blocking=False):
            heal()

    stage.proxy.fault = heal_after_web
    stage.apply()

    assert stage.evicted[2:] == ["opens-0"]


def test_a_budget_is_waited_for_until_the_deadline(stage):
    stage.prepare({"shut": BUDGETED})
    use_up_budget(stage, "shut")
    result = stage.apply("--budget-timeout", "3")

    assert stage.outcomes["shut-0"] == ("skipped", "budget")
    assert "shop/shut-0: waiting (budget)" in result.stderr
    assert any(request.status == 429 for request in stage.proxy.requests)


def test_a_move_that_waits_for_its_budget_is_judged_again_after_a_change(stage):
    stage.prepare({"web": BUDGETED})
    use_up_budget(stage, "web")

    def untaint():
        stage.cluster.patch("Node", None, "a1", {"spec": {"taints": None}})

    stage.on_eviction(untaint)
    stage.apply()
    assert stage.outcomes == {"web-0": ("skipped", "mended")}


def test_passing_faults_are_retried_and_an_unanswered_eviction_is_not_repeated(stage):
    stage.prepare({"web": on_a1()})
    stage.on_eviction(
        Answer(429, "Too many requests, please try again later.", retry_after=1),
        failure(409, "Operation cannot be fulfilled on poddisruptionbudgets.policy"),
        failure(403, "DisruptedPods map too big - too many evictions not confirmed"),
        failure(500, "etcdserver: leader changed"),
        Reset(),
        Reset(after=True),
    )
    result = stage.apply()

    assert (stage.evicted, stage.outcomes) == (["web-0"], {"web-0": READY})
    waits = [line.split()[2] for line in result.stderr.splitlines() if ": waiting (" in line]
    assert waits == ["(rate-limit):", "(conflict):", "(budget):", "(api-error):"]


def test_an_answer_that_stalls_is_given_up_on(stage, monkeypatch):
    monkeypatch.setattr("resettle.apply.eviction.REQUEST_SECONDS", 1)
    stage.prepare({"web": on_a1()})
    stage.on_eviction(Stall(600))
    stage.apply()
    assert (stage.evicted, stage.outcomes) == (["web-0"], {"web-0": READY})


def test_final_answers_are_not_retried(stage):
    answers = {
        "denied": failure(400, 'admission webhook "guard.example" denied the request'),
        "closing": failure(403, "namespace is being terminated", cause="NamespaceTerminating"),
        "vanished": None,
        "shared": None,
    }
    workloads = {name: on_a1() for name in answers}
    stage.prepare(workloads, evictionFailureEventNotification=True)

    def fault(request):
        if not request.is_eviction:
            return None
        name = request.path.split("/")[6].removesuffix("-0")
        if name == "vanished":
            stage.cluster.delete("Pod", "shop", "vanished-0")
        for budget in ("one", "two") if name == "shared" else ():
            spec = {"selector": {"matchLabels": {"app": name}}, "maxUnavailable": 1}
            stage.cluster.create(
                builders.manifest("policy/v1", "PodDisruptionBudget", budget, "shop", spec=spec)
            )
        return answers[name]

    stage.proxy.fault = fault
    stage.apply()

    assert stage.outcomes == {
        "denied-0": ("failed", "refused"),
        "closing-0": ("skipped", "namespace-terminating"),
        "vanished-0": ("skipped", "gone"),
        "shared-0": ("skipped", "several-budgets"),
    }
    assert sum(request.is_eviction for request in stage.proxy.requests) == 4
    (warning,) = (
        e for e in stage.cluster.items("Event", "shop") if e["reason"] == "EvictionFailed"
    )
    assert (warning["type"], warning["involvedObject"]["name"]) == ("Warning", "denied-0")


def test_missing_rights_halt_with_the_servers_words(stage):
    stage.prepare({"web": on_a1()})
    result = stage.apply("--kubeconfig", stage.cluster.exporter, exits=1)
    assert "resettle-exporter" in result.stderr

    stage.on_eviction(
        failure(403, 'User "x" cannot create resource "pods/eviction" in API group ""')
    )
    assert "cannot create resource" in stage.apply(exits=1).stderr
    assert stage.receipt.reason == "forbidden"

    stage.proxy.fault = lambda request: (
        failure(403) if "/poddisruptionbudgets" in request.path else None
    )
    said = stage.apply(exits=1).stderr
    assert "poddisruptionbudgets" in said and "deploy/rbac.yaml" in said
    assert not stage.evicted


def test_watches_that_break_or_expire_are_listed_again_before_any_verdict(stage):
    stage.prepare({"web": on_a1(2)})
    expiries = [EXPIRED, failure(410)]

    def fault(request):
        if request.is_eviction:
            stage.proxy.flowing.clear()  # the applier misses this change
            stage.cluster.patch("Node", None, "a1", {"spec": {"taints": None}})
            stage.proxy.break_watches()
            stage.proxy.flowing.set()
        elif request.is_watch and "/nodes" in request.path and stage.evicted and expiries:
            return expiries.pop()
        return None

    stage.proxy.fault = fault
    stage.apply()
    assert sorted(stage.outcomes.values()) == [READY, ("skipped", "mended")]


def test_a_lagging_watch_holds_the_next_eviction_back_and_causes_no_second_list(stage):
    stage.prepare({"web": on_a1(2)})
    was_flowing = []

    def lag():
        stage.proxy.flowing.clear()
        threading.Timer(2, stage.proxy.flowing.set).start()

    stage.on_eviction(lag, lambda: was_flowing.append(stage.proxy.flowing.is_set()))
    stage.apply()

    assert was_flowing == [True]
    lists = [
        r.path.partition("?")[0]
        for r in stage.proxy.requests
        if "limit=" in r.path and "Selector" not in r.path
    ]
    assert "/api/v1/pods" in lists
    assert len(lists) == len(set(lists))


def test_a_lost_connection_halts_and_the_next_run_finishes(stage):
    stage.prepare({"web": on_a1(2)})

    def cut(request):
        if request.is_eviction:
            stage.proxy.fault = lambda _: Reset()
            stage.proxy.break_watches()
            return Reset(after=True)
        return None

    stage.proxy.fault = cut
    stage.apply("--api-timeout", "1", "--lease-duration", "2", exits=1)
    assert (stage.receipt.status, stage.receipt.reason) == ("halted", "api-unavailable")
    assert sorted(outcome for outcome, _ in stage.outcomes.values()) == ["pending", "requested"]

    stage.on_eviction()
    stage.apply()
    assert sorted(stage.evicted) == ["web-0", "web-1"]
    assert set(stage.outcomes.values()) == {READY}
