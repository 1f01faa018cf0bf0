import os
import pty
import select
import subprocess
import sys

import pytest
from prompt_toolkit.application import create_app_session
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document
from prompt_toolkit.input import create_pipe_input
from prompt_toolkit.output import DummyOutput

from resettle.query.prompt import Prompt, SqlCompleter, is_complete
from resettle.query.session import Session, open_session
from tests.support.processes import wait_for


@pytest.fixture
def typed(fleet_store, tmp_path, monkeypatch, capsys):
    """Types the keys at a new prompt, and returns what it printed."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))

    def type_keys(keys):
        with create_pipe_input() as keyboard, create_app_session(keyboard, DummyOutput()):
            keyboard.send_text(f"{keys}.quit\r")
            Prompt(open_session([str(fleet_store)]), "csv", {"name": "prod"}).run()
        return capsys.readouterr()

    return type_keys


def test_statements_span_lines_and_an_error_does_not_end_the_prompt(typed, tmp_path):
    printed = typed(
        "SELECT nope;\r.nope\rSELECT count(*) AS n\rFROM snapshots WHERE cluster = $name;\r"
    )
    assert printed.out == "n\n4\n"
    assert "LINE 1: SELECT nope" in printed.err
    assert ".help lists the commands" in printed.err
    history = tmp_path / "resettle" / "query-history"
    assert "+SELECT count(*) AS n\n+FROM snapshots" in history.read_text()
    assert history.stat().st_mode & 0o077 == 0


def test_commands(typed):
    printed = typed(".format json\r.recipe zone-failure zone=c\r")
    assert printed.out.count('"workload": "ReplicaSet/api"') == 2  # of each cluster's latest


def test_one_statements_filter_does_not_narrow_the_next(typed):
    narrow = "SELECT count(*) AS n FROM nodes WHERE cluster = 'prod';\r"
    keys = f"{narrow}CREATE VIEW mine AS FROM nodes;\r{narrow}SELECT count(*) AS n FROM mine;\r"
    assert [line for line in typed(keys).out.split() if line.isdigit()] == ["13", "13", "16"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("SELECT * FROM node_ut|", ["node_utilization"]),
        ("SELECT worst_| FROM namespace_skew", ["worst_skew", "worst_excess"]),
        (".rec|", [".recipe"]),
        (".recipe zone-f|", ["zone-failure"]),
    ],
)
def test_completion(text, expected):
    document = Document(text.replace("|", ""), text.index("|"))
    offered = SqlCompleter(Session([])).get_completions(document, CompleteEvent())
    assert [each.text for each in offered] == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("SELECT 1", False),
        ("SELECT 'é;", False),
        ("SELECT 'é'; -- done", True),
        ("SELECT 1 -- ;", False),
    ],
)
def test_only_a_real_semicolon_ends_a_statement(text, expected):
    assert is_complete(text) == expected


def test_a_terminal_opens_the_prompt_with_the_last_sessions_history(typed, fleet_store, tmp_path):
    typed("SELECT 6 * 7000 AS n;\r")
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "resettle", "query", fleet_store]
    environment = os.environ | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
    process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment)
    screen = bytearray()

    def shows(text):
        while select.select([ours], [], [], 0)[0]:
            screen.extend(os.read(ours, 4096))
        return text in screen

    try:
        wait_for(lambda: shows(b"resettle>"), "the prompt")
        wait_for(lambda: os.write(ours, b"\x1b[A") and shows(b"7000"), "the history")
        os.write(ours, b"\r")
        wait_for(lambda: shows(b"42000"), "the answer")
        screen[:] = screen[screen.index(b"42000") :]
        wait_for(lambda: shows(b"resettle>"), "the next prompt")
        os.write(ours, b"\x04")
        assert process.wait(60) == 0
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)
