"""The real kube-scheduler, and what its log tells of each pod.

At verbosity 10 it logs each plugin's score for every node that passed its filters.
"""

import json
import re
import time
from collections import defaultdict
from contextlib import contextmanager
from typing import NamedTuple

from tests.support.processes import running
from tests.support.programs import program

_LINE = re.compile(r'\] "(?P<message>[^"]*)"(?P<fields>.*)')
_FIELD = re.compile(r' (\w+)=(?:"((?:[^"\\]|\\.)*)"|(\S+))')
_PATIENCE_SECONDS = 120


class Outcome(NamedTuple):
    node: str | None
    feasible: set
    scores: dict  # node to plugin to weighted score; empty unless two nodes are feasible
    message: str = ""

    @property
    def totals(self):
        return {node: sum(scores.values()) for node, scores in self.scores.items()}

    @property
    def is_tie(self):
        totals = list(self.totals.values())
        return totals.count(max(totals, default=0)) > 1


def write_configuration(cluster, configuration):
    file = cluster.home / "differential.json"
    document = configuration | {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(cluster.kubeconfig), "qps": 500, "burst": 500},
        "leaderElection": {"leaderElect": False},
    }
    file.write_text(json.dumps(document))
    return file


@contextmanager
def real_scheduler(cluster, configuration_file):
    """A new process, which reads the whole cluster before it places a pod."""
    log = cluster.home / "differential.log"
    log.write_text("")
    command = [program("kube-scheduler"), f"--config={configuration_file}", "--secure-port=0"]
    command.append("--vmodule=schedule_one=10,eventhandlers=4")
    with running(command, log) as process, log.open() as lines:
        yield RealScheduler(cluster, process, lines)


class RealScheduler:
    def __init__(self, cluster, process, log):
        self._cluster, self._process, self._log = cluster, process, log

    def place(self, namespace, name):
        """Lift a pod's gate, and return what the scheduler made of it."""
        self._cluster.patch("Pod", namespace, name, {"spec": {"schedulingGates": None}})
        scores, refusal = defaultdict(dict), None
        for message, fields in self._entries(namespace, name):
            if message == "Plugin scored node for pod":
                scores[fields["node"]][fields["plugin"]] = int(fields["score"])
            elif message == "Successfully bound pod to node":
                feasible = {*scores, fields["node"]}
                assert len(feasible) == int(fields["feasibleNodes"]), "the log was misread"
                return Outcome(fields["node"], feasible, dict(scores))
            elif message.startswith("Unable to schedule pod"):
                refusal = fields["err"]
            elif message.startswith("Error"):
                raise RuntimeError(f"kube-scheduler: {message}: {fields}")
            elif message.startswith("Updating pod condition") and refusal:
                # Deleted any sooner, the pod could be put back in the queue after it has gone.
                return Outcome(None, set(), {}, refusal)

    def remove(self, namespace, name, witness):
        """Delete a bound pod, and return once the scheduler has forgotten it.

        It logs an event before it acts on it, so wait for the next one: a change to `witness`.
        """
        self._cluster.delete("Pod", namespace, name)
        self._cluster.patch("Pod", *witness, {"metadata": {"annotations": {"after": name}}})
        for message, _ in self._entries(namespace, name):
            if message == "Delete event for scheduled pod":
                break
        for message, _ in self._entries(*witness):
            if message == "Update event for scheduled pod":
                break

    def _entries(self, namespace, name):
        """The message and fields of each further line about this pod, as it is written."""
        line, deadline = "", time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            line += self._log.readline()
            if line.endswith("\n"):
                if f'pod="{namespace}/{name}"' in line and (entry := _LINE.search(line)):
                    fields = _FIELD.findall(entry["fields"])
                    yield entry["message"], {key: quoted or bare for key, quoted, bare in fields}
                line = ""
            elif self._process.poll() is None:
                time.sleep(0.003)
            else:
                break
        self._log.seek(0)
        raise RuntimeError(f"no word of {namespace}/{name} in:\n{self._log.read()[-2000:]}")
