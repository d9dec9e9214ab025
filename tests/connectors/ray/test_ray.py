import sys
from pathlib import Path

import pytest

from tests.connectors.isolation import run_isolated


@pytest.mark.services
def test_everything_holds_on_a_local_cluster(tmp_path):
    (tmp_path / "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
    env = {
        "HOME": str(tmp_path),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    run_isolated(sys.executable, Path(__file__).with_name("on_cluster.py"), env)
