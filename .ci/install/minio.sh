#!/usr/bin/env bash
# The S3 server on which tests/safety races processes: moto can let two racers win.
set -euo pipefail

if ! [ -x .tools/minio/bin/minio ]; then
    micromamba create -q -y -p "$PWD/.tools/minio" -c conda-forge minio-server
fi
