"""Whether a merged plan came to the base branch in a way that lets it be applied.

`verify` judges what a plan holds. This judges what only git and the forge know.
"""

from datetime import datetime

from resettle.errors import InputError
from resettle.planfile.document import Plan
from resettle.planfile.wording import counted
from resettle.policy.model import Policy
from resettle.propose import layout, unattended
from resettle.propose.forges.base import Approval, PullRequest
from resettle.propose.repository import MergedPlan, Pulls, Repository


def require_own_slot(slot: str, plan: Plan) -> None:
    """The cluster that a plan names decides which policy holds it, and whose its receipt is."""
    if not layout.is_slot(slot, plan.cluster.name):
        raise InputError(
            f"{layout.folder_of(slot)}: its plan names another cluster, {plan.cluster.name!r}"
        )


def admit_unattended(
    repository: Repository,
    merged: MergedPlan,
    pull: PullRequest | None,
    policy: Policy | None,
    now: datetime,
) -> None:
    folder, git = layout.folder_of(merged.slot), repository.git
    limits = policy.settings.auto_merge if policy else None
    if limits is None:
        raise InputError(
            f"{folder}: nobody has approved it, so it needs --policy, with resettle.autoMerge set"
        )
    if repository.forge and pull:
        unattended.require_alone(merged.slot, repository.forge.changed_paths(pull.number))
    commit, parent = git.last_change(merged.commit, folder)
    unattended.require_alone(merged.slot, git.changed_paths(parent or commit, commit, False))

    stored = repository.stored_plan(merged.commit, merged.slot)
    wanted = len(stored.approved if stored and stored.plan == merged.plan else merged.plan.moves)
    moved = unattended.moved_today(repository.records, now, but_for=merged.digest)
    if moved + wanted > limits.max_per_day:
        raise InputError(
            f"{folder}: its {counted(wanted, 'move')}, with the {moved:,} of the last 24 hours, "
            f"would pass resettle.autoMerge.maxMovesPerDay ({limits.max_per_day:,})"
        )


def refuse_smuggled(repository: Repository, merged: MergedPlan, pulls: Pulls) -> None:
    """For a plan that no pull request of its own has merged."""
    forge, path = repository.forge, f"{layout.folder_of(merged.slot)}/plan.yaml"
    for slot, pull in pulls:
        is_unattended = layout.is_auto(slot) and pull.state == "merged"
        if forge and is_unattended and path in forge.changed_paths(pull.number):
            raise InputError(f"{path}: came with {pull.url}, which was merged without approval")


def require_approval(
    repository: Repository,
    merged: MergedPlan,
    pull: PullRequest | None,
    approvals: tuple[Approval, ...],
) -> None:
    forge, git, folder = repository.forge, repository.git, layout.folder_of(merged.slot)
    if not (forge and pull):
        raise InputError(
            f"{folder}: --require-approval is set, and no pull request from "
            f"{layout.branch_of(merged.slot)} has merged this plan"
        )

    def covers(commit: str) -> bool:
        """Whether the plan is as it was then, but for further vetoes."""
        return (
            git.is_ancestor(commit, pull.head)
            and repository.plan_id(commit, merged.slot)
            == repository.plan_id(merged.commit, merged.slot)
            and git.files(merged.commit, folder) <= git.files(commit, folder)
        )

    if not any(
        approval.is_person
        and approval.user != pull.author
        and covers(pull.head if approval.commit is None else approval.commit)
        and forge.may_approve(approval.user)
        for approval in approvals
    ):
        raise InputError(
            f"{folder}: --require-approval is set, and this plan was not approved in {pull.url} "
            "by a person with write access, other than its author; delete the folder, and have "
            "the next proposal approved before it is merged"
        )
