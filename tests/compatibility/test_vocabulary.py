"""A released applier refuses a word that it does not know, so a plan with one needs a later format.

policy-keys-2.txt has every key that commit 5991d3b reads. Never add to it.
"""

import json
from pathlib import Path

from resettle.planfile.versions import NEWEST_FORMAT, format_of
from resettle.policy.schema import schema_text
from resettle.refusal import Reason
from tests.propose.plans import blocked, plan_of

RELEASED = set(Path(__file__).with_name("policy-keys-2.txt").read_text().split())
REASONS = "protected unknown rollout outage vetoed cooldown budget cap downtime no-gain no-place"


def keys_in(schema):
    """As dotted paths. A plugin's start with its name."""

    def below(path, part):
        yield path
        for key, inner in part.get("items", part).get("properties", {}).items():
            yield from below(f"{path}.{key}", inner)

    tops = schema["properties"] | schema["definitions"]
    return {key for name, part in tops.items() for key in below(name, part)}


def policy_with(key):
    first, *rest = key.split(".")
    value = {}
    for part in reversed(rest):
        value = {part: value}
    if first[0].islower():
        return {} if first == "profiles" else {first: value}
    return {"profiles": [{"pluginConfig": [{"name": first, "args": value}]}]}


def test_every_key_that_the_release_lacks_needs_the_newest_format():
    keys = keys_in(json.loads(schema_text()))
    assert keys > RELEASED
    formats = {key: format_of(plan_of(policy=policy_with(key))) for key in keys}
    assert {key for key in keys if formats[key] == NEWEST_FORMAT} == keys - RELEASED


def test_so_does_every_reason():
    formats = {one: format_of(plan_of(blocked=(blocked("a-1", one),))) for one in Reason}
    assert {one for one in Reason if formats[one] < NEWEST_FORMAT} == set(REASONS.split())
