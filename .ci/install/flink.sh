#!/usr/bin/env bash
# PyFlink needs PyArrow below 17, so it gets an environment of its own. That is also where the
# core runs on the lowest PyArrow that it supports.
set -euo pipefail

[ -x .venv/bin/uv ] || .venv/bin/python -m pip install -q uv
[ -x .venv-flink/bin/python ] || .venv/bin/uv venv -q --python .venv/bin/python .venv-flink
.venv/bin/uv pip install -q --python .venv-flink/bin/python -e '.[flink]' 'pyarrow==16.1.*' \
    duckdb hypothesis pytest
