#!/bin/sh
# Sets Superset up, or upgrades it, and serves it on the address $1. Its data is in $SUPERSET_HOME.
set -eu
: "${SUPERSET_PASSWORD:?set it to a password for the admin login of Superset}"
: "${SUPERSET_SECRET_KEY:?set it to the output of openssl rand -hex 32, and keep it}"

export SUPERSET_CONFIG_PATH="$(dirname "$0")/superset_config.py"
superset db upgrade
superset fab create-admin --username admin --password="$SUPERSET_PASSWORD" \
    --firstname Superset --lastname Admin --email admin@localhost
superset init
exec gunicorn --bind "$1" --threads 8 --timeout 120 'superset.app:create_app()'
