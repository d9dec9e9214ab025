#!/usr/bin/env bash
# The servers that tests/connectors/mysql starts. Neither package holds a system service.
set -euo pipefail

if ! [ -x /usr/sbin/mariadbd ] || ! [ -x /usr/bin/my_print_defaults ]; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        mariadb-server-core mariadb-client-core
fi

# Debian has no MySQL.
if ! [ -x .tools/mysql/bin/mysqld ]; then
    micromamba create -q -y -p "$PWD/.tools/mysql" -c conda-forge mysql-server
fi
