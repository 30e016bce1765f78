#!/bin/sh
# Runs `cic` from this copy of the plugin, installing its dependencies on first use.
# Not `uv run`, which would stand between the host and the server on every start, and update
# one environment in place, under the background jobs of the version before.
set -eu

root=$(CDPATH='' cd "$(dirname "$0")/.." && pwd -P)
data=${CLAUDE_PLUGIN_DATA:?must name the folder for the environment}
key=$(printf %s "$root" | cat - "$root/pyproject.toml" "$root/.python-version" | cksum)
venv=$data/venv-${key%% *}

# A subshell, so it finishes even if the host tires of waiting and ends this script.
install() (
  if ! command -v uv >/dev/null; then
    echo "cic needs uv on PATH: https://docs.astral.sh/uv/" >&2
    exit 127
  fi
  # The user's index and certificates apply. The pins of the project they are in do not.
  cd "$root"
  unset UV_PROJECT UV_WORKING_DIR UV_FROZEN UV_LOCKED UV_COMPILE_BYTECODE UV_BUILD_CONSTRAINT
  unset VIRTUAL_ENV PYTHONPATH PYTHONHOME
  mkdir -p "$data"
  build=$(mktemp -d "$data/build.XXXXXX")
  trap 'rm -rf "$build"' EXIT
  # A later Python is the second choice: on an older Linux, it has to compile orjson.
  python=$(cat .python-version)
  uv venv --quiet --no-project --allow-existing --python "$python" "$build" ||
    uv venv --quiet --no-project --allow-existing --python ">=$python" "$build"
  # uv writes a lock file beside the project, and the host may keep this folder read-only.
  mkdir "$build/project"
  ln -s "$root/pyproject.toml" "$root/README.md" "$root/LICENSE" "$root/cic" "$build/project"
  cd "$build/project"
  # Python compiles what the server imports, which is far less than all that is installed.
  UV_PROJECT_ENVIRONMENT=$build uv sync --quiet --no-dev --no-install-project \
    --python "$build/bin/python" --no-compile-bytecode
  for packages in "$build"/lib/python*/site-packages; do
    echo "$build/source" >"$packages/cic.pth"
  done
  ln -s "$root" "$build/source"
  # Linked only once whole, so neither a crash nor a second session sees half of it.
  ln -sfn "$build" "$venv"
  trap - EXIT
  # Environments of versions that the host has deleted.
  for old in "$data"/venv-* "$data"/build.*; do
    if [ -L "$old/source" ] && [ ! -e "$old/source" ]; then rm -rf "$old"; fi
  done
)

[ -x "$venv/bin/python" ] || install </dev/null >&2

# The plugin's setting is always passed, so its default must not undo the user's own variable.
if [ "${CLAUDE_PLUGIN_OPTION_ALLOW_APPLY:-}" = true ]; then
  export CODEX_IN_CLAUDE_ALLOW_APPLY=1
fi
# -I keeps the current folder and PYTHONPATH off the import path.
[ -w "$root/cic" ] || exec "$venv/bin/python" -I -X "pycache_prefix=$venv/pycache" -m cic "$@"
exec "$venv/bin/python" -I -m cic "$@"
