#!/bin/sh
# Runs a command only once the owner approves, and tells the owner how it went.
#
#   examples/deploy.sh v2.4.0 ./rollout --all
set -eu
version=${1:?usage: deploy.sh VERSION COMMAND...}
: "${2:?usage: deploy.sh VERSION COMMAND...}"
shift

# If this script is interrupted, the key lets its next run take up the same request.
# A denial or an hour's silence ends the script here.
clawpost ask --key "deploy-$version" --timeout 1h --title "Deploy $version?" "This runs: $*"

if "$@"; then
  clawpost notify "$version is deployed."
else
  status=$?
  clawpost notify --title "Deploy failed" "$version: $1 exited with $status."
  exit "$status"
fi
