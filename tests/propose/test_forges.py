"""The forge clients: paging, errors, rate limits and secrets."""

import base64
import time

import pytest

from resettle.propose.forges.connect import connect, detect_forge, locate, parse_origin
from resettle.propose.git import Git
from tests.propose.clones import git, on
from tests.propose.plans import plan_of
from tests.support.processes import free_port

hosted = on("github", "gitlab")


def pulls_path(team):
    return {"github": "/pulls", "gitlab": "/merge_requests"}[team.site.forge]


def client(team, monkeypatch):
    for name, value in team.site.environment.items():
        monkeypatch.setenv(name, value)
    return connect(Git(team.clone), team.site.forge, None, print)


@pytest.mark.parametrize(
    ("forge", "origin", "api"),
    [
        ("github", "git@github.com:acme/plans.git", "https://api.github.com/repos/acme/plans"),
        ("github", "https://me:pw@git.example/a/b", "https://git.example/api/v3/repos/a/b"),
        ("gitea", "http://git.example:3000/x/a/b/", "http://git.example:3000/x/api/v1/repos/a/b"),
        ("gitea", "ssh://git@git.example:2222/a/b.git", "https://git.example/api/v1/repos/a/b"),
        ("gitlab", "https://gitlab.com/a/b/c.git", "https://gitlab.com/api/v4/projects/a%2Fb%2Fc"),
    ],
)
def test_the_api_is_told_from_origin_and_not_from_another_repositorys_ci(
    forge, origin, api, monkeypatch
):
    monkeypatch.setenv("GITHUB_API_URL", "https://ci.example")
    monkeypatch.setenv("GITHUB_REPOSITORY", "other/repository")
    assert locate(forge, parse_origin(origin), None)[0] == api


def test_the_forge_is_told_from_the_host_or_the_ci_system(monkeypatch):
    own = parse_origin("https://git.example/a/b")
    assert detect_forge(parse_origin("/srv/plans.git")) == "none"
    assert detect_forge(parse_origin("git@gitlab.com:a/b")) == "gitlab"
    assert detect_forge(own) is None
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    assert detect_forge(own) == "github"
    monkeypatch.setenv("GITEA_ACTIONS", "true")
    assert detect_forge(own) == "gitea"


@hosted
def test_a_closed_pull_request_is_found_on_a_later_page_and_forks_are_ignored(team):
    team.propose(plan_of("web-1"))
    team.site.close(1)
    for number in range(2, 7):
        team.site.add(f"feature-{number}")
        team.site.close(number)
    fork = team.site.add("resettle/prod", body="From a fork.", is_fork=True)
    assert team.actions(plan_of("web-1", "api-1")) == {"prod": "opened"}
    assert team.pods() == ["api-1"] and fork.body == "From a fork."


def test_githubs_approvers_are_those_whose_last_verdict_approves(team, monkeypatch):
    site, forge = team.site, client(team, monkeypatch)
    site.add("feature")
    site.approve(1, "linter", "COMMENTED", kind="Bot")
    site.approve(1, "drafter", "PENDING")
    assert not forge.review(1).begun
    site.approve(1, "asker", "COMMENTED")
    assert forge.review(1).begun
    site.approve(1, "dismissed", "DISMISSED")
    for user, later in (("doubter", "CHANGES_REQUESTED"), ("talker", "COMMENTED")):
        site.approve(1, user)
        site.approve(1, user, later)
    assert forge.review(1).approvers == ("talker",)


@on("gitlab")
def test_on_gitlab_a_thread_begins_a_review_and_a_lone_note_does_not(team, monkeypatch):
    notes, forge = team.site.add("feature").notes, client(team, monkeypatch)
    notes += [
        {"id": 2, "body": "added 1 commit", "system": True},
        {"id": 3, "body": "Lint passed."},
    ]
    assert not forge.review(1).begun
    notes.insert(0, {"id": 1, "body": "Why this pod?", "type": "DiffNote"})
    assert forge.review(1).begun and forge.review(1).approvers == ()


@on("gitea")
def test_on_gitea_a_request_for_review_begins_none_and_reviews_are_paged(team, monkeypatch):
    team.propose(plan_of("web-1"))
    forge = client(team, monkeypatch)
    team.site.call("POST", "/pulls/1/requested_reviewers", {"reviewers": ["platform"]})
    assert not forge.review(1).begun
    for _ in range(3):
        team.site.call("POST", "/pulls/1/reviews", {"event": "COMMENT", "body": "Looking."})
    team.site.approve(1)
    assert forge.review(1).approvers == ("platform",)


@hosted
def test_rate_limits_and_brief_outages_are_waited_out(team, waits):
    prefix, status = ("x-ratelimit", 403) if team.site.forge == "github" else ("RateLimit", 429)
    used_up = {f"{prefix}-remaining": 0, f"{prefix}-reset": int(time.time()) + 200}
    team.site.fail("GET", pulls_path(team), status, {"Retry-After": 7})
    team.site.fail("GET", pulls_path(team), status, used_up)
    team.site.fail("POST", pulls_path(team), 502, after_doing=True)
    assert team.actions(plan_of("web-1")) == {"prod": "opened"}
    assert len(team.site.pulls) == 1
    assert waits[0] == 7 and 10 < waits[1] <= 201 and waits[2:] == [1]


def test_a_secondary_rate_limit_doubles_its_wait(team, waits):
    said = {"message": "You have exceeded a secondary rate limit."}
    team.site.fail("GET", "/pulls", 403, body=said, times=4)
    assert "the next run takes up" in team.propose(plan_of("web-1"), status=1).stderr
    assert waits == [60, 120, 240]


def test_the_api_is_reached_through_the_environments_proxy(team, waits, monkeypatch):
    closed = ("--api-url", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("http_proxy", team.site.server)  # the mock answers for any host
    assert "no answer" in team.propose(plan_of("web-1"), *closed, status=1).stderr
    assert waits == [1, 3, 10, 30]
    monkeypatch.setenv("no_proxy", "example.com")
    assert team.actions(plan_of("web-1"), *closed) == {"prod": "opened"}


@pytest.mark.parametrize("form", ["http://me:hunter2@{}", "http://{}/?private_token=hunter2"])
def test_credentials_in_the_apis_url_are_refused_and_not_repeated(team, form):
    url = form.format(team.site.server.removeprefix("http://"))
    said = team.propose(plan_of("web-1"), "--api-url", url, status=2).output
    assert "RESETTLE_TOKEN" in said and "hunter2" not in said


@hosted
def test_the_run_after_an_outage_finishes_the_job(team, waits):
    team.site.fail("POST", pulls_path(team), 503, times=5)
    assert "503" in team.propose(plan_of("web-1"), status=1).stderr
    pushed = team.heads()
    team.propose(plan_of("web-1"))
    assert team.heads() == pushed and "`shop/web-1`" in team.site.pull(1).body

    method = "PATCH" if team.site.forge == "github" else "PUT"
    team.site.fail(method, f"{pulls_path(team)}/1", 429, {"Retry-After": 3600})
    team.propose(plan_of("api-1"), status=1)
    team.propose(plan_of("api-1"))
    assert "`shop/api-1`" in team.site.pull(1).body and max(waits) == 30


@pytest.mark.parametrize(
    ("status", "headers", "advice"),
    [
        (401, {}, "the token is wrong"),
        (403, {}, "must be allowed"),
        (404, {}, "check origin's URL"),
        (301, {"Location": "/repositories/1/pulls"}, "has moved"),
        (200, {}, "not the answer of this forge's API"),
    ],
)
def test_a_refusal_is_explained_at_once_without_the_token(team, waits, status, headers, advice):
    echo = f"<p>Refused: Bearer {team.site.token}\x1b[2J</p>".encode()
    team.site.fail("GET", "/pulls", status, headers, echo)
    output = team.propose(plan_of("web-1"), status=1).output
    assert advice in output and team.site.token not in output and "\x1b" not in output
    assert waits == [] and list(team.heads()) == ["main"]


@on("gitea")
def test_git_logs_in_with_the_token_over_any_other_and_never_shows_it(team, waits, monkeypatch):
    server, token = team.site.url.partition("/platform")[0], team.site.token
    stale = base64.b64encode(b"x-access-token:stale").decode()
    git(team.clone, "config", f"http.{server}/.extraheader", f"AUTHORIZATION: basic {stale}")
    assert team.actions(plan_of()) == {"prod": "nothing"}
    assert token not in (team.clone / ".git/config").read_text()

    monkeypatch.setenv("GIT_TRACE", "1")
    git(team.clone, "remote", "set-url", "origin", f"http://me:pw0@127.0.0.1:{free_port()}/a/b")
    output = team.propose(plan_of("web-1"), status=1).output
    assert "git ls-remote failed" in output and len(waits) == 4
    assert token not in output and "pw0" not in output
