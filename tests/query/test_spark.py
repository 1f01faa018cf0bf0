"""Optional: it needs Java, and PySpark here or in the Python that $SPARK_PYTHON names."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from resettle import api

EXAMPLE = Path(__file__).parents[2] / "examples" / "spark" / "skew_history.py"
PYTHON = os.environ.get("SPARK_PYTHON") or (importlib.util.find_spec("pyspark") and sys.executable)


@pytest.mark.skipif(not PYTHON, reason="optional: set SPARK_PYTHON to a Python that has PySpark")
def test_spark_gives_duckdbs_answer(own_store, tmp_path):
    committed = max(own_store.glob("spread_skew/*/*/*.parquet"))
    shutil.copy(committed, committed.with_name("29990101T000000000000-00000000.parquet"))
    committed.with_name(f".{committed.name}.00000000.partial").write_text("half a file")
    local = {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYSPARK_PYTHON": PYTHON,
        "PYSPARK_SUBMIT_ARGS": "--master local[1] --conf spark.ui.enabled=false pyspark-shell",
    }
    command = [PYTHON, EXAMPLE, own_store, tmp_path / "out"]
    subprocess.run(command, check=True, cwd=tmp_path, env=os.environ | local)
    expected = api.open(own_store).recipe("skew-history").rows()
    assert len(expected) == 5
    assert sorted(pl.read_parquet(tmp_path / "out" / "*.parquet").rows()) == expected
