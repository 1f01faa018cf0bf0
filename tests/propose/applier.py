"""The applier's part, played without a cluster. test_loop has the real one."""

from datetime import UTC, datetime

from msgspec.structs import replace

from resettle.cli.propose import open_remote
from resettle.errors import ResettleError
from resettle.planfile.verify import verify_plan
from resettle.propose.merged import Job, apply_merged
from resettle.records.documents import CALLED_OFF, FORMAT_VERSION, Entry, Receipt
from resettle.records.folder import read_receipt, write_receipt


class Applier:
    def __init__(self, team, monkeypatch):
        self.team, self.calls, self.called_off = team, [], []
        self.policy, self.needs_approval = None, False
        for name, value in team.site.environment.items():
            monkeypatch.setenv(name, value)

    def run(self, status="applied", work=None, meanwhile=None, **fields):
        """The results of one job, in which each apply ends with `status` and these fields."""

        def apply(folder):
            self.calls.append((folder.name, read_receipt(folder)))
            if meanwhile:
                meanwhile(folder)
            self.write(folder, status, **fields)
            if status == "halted" and fields.get("reason") != CALLED_OFF:
                raise ResettleError("paused")

        def call_off(folder):
            self.called_off.append(folder.name)
            self.write(folder, "halted", reason=CALLED_OFF)

        with open_remote(self.team.clone, self.team.site.forge, None, None) as remote:
            work = work or remote.scratch / "work"
            job = Job(work, apply, call_off, _now, self.policy, self.needs_approval)
            return list(apply_merged(remote, "prod", job))

    def write(self, folder, status, **fields):
        reviewed, now = verify_plan(folder, self.policy), _now()
        entries = [
            Entry(
                **{key: getattr(one, key) for key in ("namespace", "pod", "uid", "workload")},
                rule=one.rule,
                action=one.action,
                outcome="evicted" if status == "applied" else "pending",
                evicted_at=now if status == "applied" else None,
            )
            for one in reviewed.approved
        ]
        receipt = Receipt(
            format_version=FORMAT_VERSION, cluster="prod", status=status, started_at=now
        )
        fields = {"plan_digest": reviewed.digest, "evictions": entries} | fields
        write_receipt(replace(receipt, **fields), folder)


def _now():
    return datetime.now(UTC)
