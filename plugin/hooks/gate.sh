#!/bin/sh
# Runs the review gate, if the plugin's option asks for it.
[ "${CLAUDE_PLUGIN_OPTION_REVIEW_GATE:-}" = true ] || exit 0
cic=$(dirname "$0")/../cic.sh
# A failed install can exit with 2, which from a hook would block Claude.
sh "$cic" --version </dev/null >/dev/null || exit 1
exec sh "$cic" gate
