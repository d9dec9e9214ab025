"""Runs the `lakehouse` command, in this process or as one of its own."""

import json
import subprocess
import sys
from contextlib import contextmanager

from typer.testing import CliRunner

from lakehouse.cli import app


def run(*arguments, code=0, input=None):
    result = CliRunner().invoke(app, list(map(str, arguments)), input=input, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def rows(*arguments):
    return sorted(json.loads(run(*arguments, "--format", "json").stdout), key=str)


def storage_flags(location):
    return [
        f"--storage-option={name}={value if isinstance(value, str) else json.dumps(value)}"
        for name, value in (location.options or {}).items()
    ]


@contextmanager
def started(*arguments):
    command = [sys.executable, "-m", "lakehouse", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()
