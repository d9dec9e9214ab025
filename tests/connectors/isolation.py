"""Runs tests where the only network is loopback.

Ray asks cloud metadata addresses and Flink listens on every interface, whatever they are told.
"""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]


def run_isolated(python, module, env):
    """Runs pytest on `module` in new network and process namespaces, which end with it."""
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    unshare = ["unshare", *as_root, "-n", "--pid", "--mount-proc", "--kill-child"]
    # The shell stays as process 1, to reap the engine's orphans.
    shell = ["sh", "-c", 'ip link set lo up && "$@"; exit $?', "sh"]
    pytest = [
        python,
        "-m",
        "pytest",
        "-q",
        "--tb=short",
        "--disable-warnings",
        "-p",
        "no:cacheprovider",
        module,
    ]
    path = os.pathsep.join([str(Path(python).parent), os.environ["PATH"], "/usr/sbin"])
    done = subprocess.run(
        [*unshare, *shell, *pytest],
        cwd=ROOT,
        env={**os.environ, "PATH": path, "PYTHONPATH": str(ROOT), **env},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=1200,
    )
    print(done.stdout)
    assert done.returncode == 0, done.stdout[-300:]


def require_isolation():
    """Refuses to go on if any interface but loopback is up."""
    up = subprocess.check_output(["ip", "-oneline", "link", "show", "up"], text=True)
    assert [line.split(": ")[1] for line in up.splitlines()] == ["lo"], (
        "these tests start an engine, and run only through run_isolated"
    )
