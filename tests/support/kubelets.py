"""A stand-in for every node's kubelet: bound pods run at once, and deleted ones linger."""

import threading
import time
from contextlib import suppress
from datetime import UTC, datetime

from urllib3.exceptions import HTTPError

from tests.support.api import ApiError, path_of

# On a pod, or in its owner's template:
#   crash    it runs in CrashLoopBackOff      unready  it runs and never becomes Ready
#   stuck    once deleted, it never goes      given    its status is left as the test wrote it
#   slow     it becomes Ready only after a second
BEHAVIOUR = "test.resettle.io/behaviour"
TERMINATION_SECONDS = 0.2


def running_status(is_ready=True):
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    states = {"Initialized": True, "PodScheduled": True}
    states |= {"Ready": is_ready, "ContainersReady": is_ready}
    conditions = [
        {"type": kind, "status": str(state), "lastTransitionTime": now}
        for kind, state in states.items()
    ]
    return {"phase": "Running", "startTime": now, "conditions": conditions}


def _crashing_status(pod):
    container = pod["spec"]["containers"][0]
    state = {"waiting": {"reason": "CrashLoopBackOff"}}
    status = {"name": container["name"], "image": container["image"], "imageID": ""}
    status |= {"ready": False, "restartCount": 3, "state": state}
    return running_status(is_ready=False) | {"containerStatuses": [status]}


def _later(seconds, function, *arguments):
    timer = threading.Timer(seconds, function, arguments)
    timer.daemon = True
    timer.start()


class Kubelets:
    def __init__(self, api):
        self.termination_seconds = TERMINATION_SECONDS
        self.last_change = time.monotonic()
        self.observers = []  # each is called with the type and the pod of every change
        self.behaviours = {}  # by the label `workload`, for pods to come, with no rollout
        self._api = api

    def react(self, change, pod):
        self.last_change = time.monotonic()
        for observer in self.observers:
            observer(change, pod)
        if change != "DELETED":
            self._tend(pod)

    def _tend(self, pod):
        meta = pod["metadata"]
        behaviours = meta.get("annotations", {}).get(BEHAVIOUR, "").split(",")
        behaviours.append(self.behaviours.get(meta.get("labels", {}).get("workload")))
        if "deletionTimestamp" in meta:
            if "stuck" not in behaviours:
                _later(self.termination_seconds, self._finish, meta)
        elif pod["spec"].get("nodeName") and pod["status"]["phase"] == "Pending":
            if "given" in behaviours:
                return
            if "crash" in behaviours:
                status = _crashing_status(pod)
            else:
                status = running_status(is_ready="unready" not in behaviours)
            if "slow" in behaviours:
                _later(1, self._report, meta, status)
                status = running_status(is_ready=False)
            self._report(meta, status)

    def _report(self, meta, status):
        with suppress(ApiError, HTTPError):  # deleted meanwhile
            self._api.set_status("Pod", meta["namespace"], meta["name"], status)

    def _finish(self, meta):
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": meta["uid"]}}
        with suppress(ApiError, HTTPError):  # already gone, or the cluster is stopping
            self._api.call("DELETE", path_of("Pod", meta["namespace"], meta["name"]), options)
