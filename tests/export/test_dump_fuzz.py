import json
import random

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from resettle.errors import InputError
from resettle.export.dumps import read_dumps
from resettle.export.dumps.split_json import split_json
from resettle.export.dumps.split_yaml import split_yaml
from tests.builders import TAKEN_AT
from tests.export import forms

seeded = settings(derandomize=True, deadline=None, max_examples=100, database=None)
texts = st.text('"\\{}[],: \n#-a1é', max_size=8) | st.sampled_from(["items", "null", "<<", "~"])
values = st.recursive(
    texts, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3)
)
item_lists = st.lists(st.dictionaries(texts, values, max_size=3), max_size=3)
SPLINTERS = [*b'" \\ { } [ ] , : - &a *a ! null 1e999 --- \xff \0 \xef\xbb\xbf'.split(), b"\n", b""]


def in_blocks(text, size):
    data = text.encode()
    return (data[start : start + size] for start in range(0, len(data), size))


def items_of(frames):
    return [json.loads(frame.raw) for frame in frames if frame.part == "item"]


@seeded
@given(item_lists, st.integers(1, 40), st.sampled_from([None, 2]))
def test_json_is_split_as_a_whole_parser_would(items, size, indent):
    text = json.dumps(forms.as_list(items), indent=indent, ensure_ascii=False) * 2
    assert items_of(split_json(in_blocks(text, size))) == items * 2


@seeded
@given(item_lists, st.integers(1, 40))
def test_yaml_is_split_as_a_whole_parser_would(items, size):
    text = yaml.safe_dump(forms.as_list(items), allow_unicode=True)
    assert items_of(split_yaml(in_blocks(text, size), print)) == items


@pytest.mark.parametrize("form", ["a JSON List", "a YAML List"])
def test_a_list_that_is_cut_anywhere_in_its_items_is_refused(form, tmp_path):
    text = forms.FORMS[form](forms.cluster())
    for end in random.Random(1).sample(range(30, text.rindex("List")), 100):
        with pytest.raises(InputError, match="truncated"):
            read_dumps([forms.save(text[:end], tmp_path)], print)


@pytest.mark.parametrize(
    "form", ["a JSON List", "a YAML List", "typed lists", "YAML anchors", "gzip", "UTF-16"]
)
def test_damage_gives_a_snapshot_or_a_refusal(form, tmp_path, rounds=60):
    whole = forms.save(forms.FORMS[form](forms.cluster()), tmp_path).read_bytes()
    dice, refused = random.Random(form), 0
    for _ in range(rounds):
        damaged = bytearray(whole)
        for _ in range(dice.randint(1, 3)):
            start = dice.randrange(len(damaged))
            damaged[start : start + dice.choice([0, 1, 9, 200])] = dice.choice(SPLINTERS)
        try:
            read_dumps([forms.save(bytes(damaged), tmp_path)], print).snapshot("test", TAKEN_AT)
        except InputError:
            refused += 1
    assert refused


def places_in(value):
    pairs = value.items() if isinstance(value, dict) else enumerate(value)
    for key, inner in pairs:
        yield value, key
        if isinstance(inner, dict | list):
            yield from places_in(inner)


def test_a_wrong_value_in_any_field_gives_a_snapshot_or_a_refusal(tmp_path, rounds=150):
    wrong = [None, [], {}, [None], True, -1, 2**64, 1e308, "", "²", "9" * 5000, "\ud800"]
    wrong += ["0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59-23:00"]
    dice, refused = random.Random(1), 0
    for _ in range(rounds):
        items = json.loads(json.dumps(forms.cluster()))
        parent, key = dice.choice(list(places_in(items)))
        parent[key] = dice.choice(wrong)
        try:
            read_dumps([forms.save(json.dumps(items), tmp_path)], print).snapshot("test", TAKEN_AT)
        except InputError:
            refused += 1
    assert 0 < refused < rounds
