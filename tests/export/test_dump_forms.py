import pytest

from resettle.export.dumps import encoding, read_dumps
from tests.builders import TAKEN_AT, snapshot_of
from tests.export import forms
from tests.export.helpers import contents


@pytest.mark.parametrize("block_bytes", [7, encoding.BLOCK_BYTES])
@pytest.mark.parametrize("form", forms.FORMS)
def test_every_form_gives_the_same_snapshot(form, block_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr(encoding, "BLOCK_BYTES", block_bytes)
    dump = forms.save(forms.FORMS[form](forms.cluster()), tmp_path)
    snapshot = read_dumps([dump], print).snapshot("test", TAKEN_AT)
    assert contents(snapshot) == contents(snapshot_of(forms.cluster()))
