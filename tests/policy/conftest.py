import textwrap

import pytest
import yaml
from msgspec.structs import replace

from resettle.errors import InputError
from resettle.policy.convert import to_document, to_short_document, to_yaml
from resettle.policy.load import from_document, load_policy


class Reader:
    """Loads text or a document through a file, and checks that what loads also round-trips."""

    def __init__(self, folder):
        self.file = folder / "policy.yaml"
        self.warnings = []

    def write(self, content):
        if isinstance(content, dict):
            content = yaml.safe_dump(content, sort_keys=False)
        raw = content if isinstance(content, bytes) else textwrap.dedent(content).encode()
        self.file.write_bytes(raw)
        return self.file

    def __call__(self, content):
        self.warnings = []
        policy = load_policy(self.write(content), self.warnings.append)
        assert from_document(to_short_document(policy), "plan.yaml") == policy
        assert from_document(yaml.safe_load(to_yaml(policy)), "plan.yaml") == policy
        alone = replace(policy, settings=replace(policy.settings, drain_policy=None), drains=None)
        assert from_document(to_document(policy), "plan.yaml") == alone
        return policy

    def warned(self, words):
        return any(words in warning for warning in self.warnings)

    def refusal(self, content):
        with pytest.raises(InputError) as caught:
            self(content)
        assert str(caught.value).startswith(str(self.file))
        return str(caught.value).removeprefix(str(self.file))


@pytest.fixture
def read(tmp_path):
    return Reader(tmp_path)
