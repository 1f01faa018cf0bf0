import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from resettle.markdown import code, escape

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [*"\\`*_[]()<>|&~$#!@:/-+=.1a \n", "<b>", "&amp;", "http://", "www.", "1. ", "---"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_escaped_text_shows_as_itself_in_one_paragraph(text):
    text += "x"
    tokens = MARKDOWN.parse(escape(text))
    assert [token.type for token in tokens] == ["paragraph_open", "inline", "paragraph_close"]
    assert {child.type for child in tokens[1].children} == {"text"}
    shown = "".join(child.content for child in tokens[1].children)
    assert shown.replace("\u2060", "") == re.sub(r"\n+", " ", text).strip()


@pytest.mark.parametrize(
    "token", ["@team", "#12", "!12", "~bug", "%v1", "GH-12", ":tada:", "http://x", "www.x.io"]
)
def test_mentions_references_and_links_are_broken(token):
    assert token not in MARKDOWN.render(escape(f"fixes {token} now"))


def test_a_quick_action_cannot_start_a_line():
    assert escape("/merge\n/approve") == "\\/merge /approve"


def test_ordinary_text_is_left_as_it_is():
    text = "3 pods in topology.kubernetes.io/zone=eu-west-1a (skew 2, 80% full): maxSkew is 1."
    assert escape(text) == text


def test_only_plain_names_become_code_spans():
    assert code("Deployment/web-1") == "`Deployment/web-1`"
    assert code("a`|b") == "a\\`\\|b"
