#!/usr/bin/env bash
# Spark and Flink need Java 17 or 21. The Ray and Flink tests bring loopback up with `ip`.
set -euo pipefail

if ! command -v java >/dev/null || ! PATH="$PATH:/usr/sbin" command -v ip >/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        default-jre-headless iproute2 procps
fi
