"""The built wheel holds the two packages and nothing else, and works away from the checkout."""

import re
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest

ROOT = Path(__file__).parents[1]
UV = [sys.executable, "-m", "uv", "--quiet"]


@pytest.mark.services
def test_the_wheel_runs_the_readme_in_a_new_environment(tmp_path):
    def run(*command, code=0):
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
        assert result.returncode == code, result.stderr
        return result

    run(*UV, "build", ROOT, "--out-dir", "dist")
    (wheel,) = tmp_path.glob("dist/*.whl")
    with ZipFile(wheel) as archive:
        shipped = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert {name.partition("/")[0] for name in shipped} == {"lakehouse", "timeline"}
    assert {Path(name).suffix for name in shipped} == {".py", ".typed", ".html", ".css", ".svg"}
    assert {"lakehouse/py.typed", "timeline/py.typed"} <= shipped

    python, lakehouse = tmp_path / "env/bin/python", tmp_path / "env/bin/lakehouse"
    run(*UV, "venv", "--python", sys.executable, "env")
    run(*UV, "pip", "install", "--python", python, wheel)
    job = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)[1]
    run(python, "-I", "-c", job)
    (tmp_path / "orders.csv").write_text("id,status,ts\n3,new,1\n")
    run(lakehouse, "ingest", "lake/orders", "orders.csv", "--key", "id")
    rows = run(lakehouse, "sql", "lake", "select * from orders order by id", "--format", "csv")
    assert rows.stdout.split() == ["id,status,ts", "1,paid,3", "2,new,1", "3,new,1"]
    assert "pip install 'lakehouse-tables[ui]'" in run(lakehouse, "ui", "lake", code=1).stderr
