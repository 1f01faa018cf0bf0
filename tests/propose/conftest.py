import os
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

# Commands load lazily. One that first loaded under a patched clock would keep that clock.
from resettle.cli import gitops, propose
from tests.propose.applier import Applier
from tests.propose.clones import Team
from tests.propose.gitea import GiteaSite, running_gitea
from tests.propose.hosted import GitHubSite, GitLabSite, PlainSite


@pytest.fixture(autouse=True)
def _no_ambient_settings(monkeypatch, tmp_path):
    """The CI system that runs these tests, and its tokens, must stay out of them."""
    for name in list(os.environ):
        if name.startswith(("GITHUB_", "GH_", "GITLAB_", "GITEA_", "CI_", "GIT_", "RESETTLE_")):
            monkeypatch.delenv(name)
    # Never os.devnull: git saves a config by renaming a new file over it.
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def waits(monkeypatch):
    """The seconds that resettle would have slept between attempts."""
    seconds = []
    clock = SimpleNamespace(sleep=seconds.append, time=time.time)
    monkeypatch.setattr("urllib3.util.retry.time", clock)
    for module in ("git", "records_branch", "forges.base"):
        monkeypatch.setattr(f"resettle.propose.{module}.time", clock)
    return seconds


@pytest.fixture
def tomorrow(monkeypatch):
    """Call it to put the commands' clock 25 hours on. It returns that time."""

    def later():
        return datetime.now(UTC) + timedelta(hours=25)

    def skip():
        for module in (propose, gitops):
            monkeypatch.setattr(module, "now", later)
        return later()

    return skip


@pytest.fixture(scope="session")
def gitea(tmp_path_factory):
    with running_gitea(tmp_path_factory.mktemp("gitea")) as server:
        yield server


@pytest.fixture
def team(request, tmp_path):
    """A repository on GitHub's mock, or on the forge that `clones.on` names."""
    forge = getattr(request, "param", "github")
    with ExitStack() as stack:
        if forge == "gitea":
            site = GiteaSite(request.getfixturevalue("gitea"))
        elif forge == "none":
            site = PlainSite(tmp_path)
        else:
            mock = {"github": GitHubSite, "gitlab": GitLabSite}[forge](tmp_path)
            site = stack.enter_context(mock.serving())
        yield Team(site, tmp_path)


@pytest.fixture
def applier(team, monkeypatch):
    return Applier(team, monkeypatch)
