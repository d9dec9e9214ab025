import subprocess
from pathlib import Path

import pytest

from tests.connectors.isolation import ROOT, run_isolated

pytestmark = pytest.mark.services

PYTHON = ROOT / ".venv-flink/bin/python"  # Made by .ci/install/flink.sh.


def test_everything_holds_on_a_mini_cluster(tmp_path):
    env = {"JVM_ARGS": "-XX:TieredStopAtLevel=1", "FLINK_LOG_DIR": str(tmp_path)}
    run_isolated(PYTHON, Path(__file__).with_name("on_cluster.py"), env)


def test_the_core_works_on_the_lowest_pyarrow():
    version = [PYTHON, "-c", "import pyarrow; print(pyarrow.__version__)"]
    assert subprocess.check_output(version, text=True).startswith("16.1.")
    tests = [
        *("tests/format/test_types.py", "tests/format/test_casting.py"),
        *("tests/write/test_inputs.py", "tests/write/test_operations.py"),
        *("tests/read/test_scan.py", "tests/services/test_compaction.py"),
    ]
    # This environment has no S3 server.
    options = ["-q", "--tb=short", "-p", "no:cacheprovider", "-k", "not s3"]
    subprocess.run([PYTHON, "-m", "pytest", *options, *tests], cwd=ROOT, check=True)
