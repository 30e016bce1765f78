# shellcheck shell=bash
# Functions for the `fetch` and `install` steps in projects.py.
set -euo pipefail
downloads=$(mktemp -d)
trap 'rm -rf "$downloads"' EXIT

# sdist NAME VERSION: unpack a PyPI source release here, less what a clone would lack.
sdist() {
  uv tool run pip download --quiet --no-deps --no-binary "$1" --dest "$downloads" "$1==$2"
  tar -xf "$downloads"/*.tar.gz --strip-components=1
  rm -rf PKG-INFO ./*.egg-info src/*.egg-info
}

# deb PACKAGE GLOB [TARGET]: copy a folder out of a Debian package, here or to TARGET.
deb() {
  (cd "$downloads" && apt-get download -qq "$1" && dpkg-deb -x "$1"_*.deb "$1")
  mkdir -p "${3:-.}"
  # shellcheck disable=SC2086
  cp -rL "$downloads/$1"/$2/. "${3:-.}"
}

# conda PREFIX PACKAGE...: make a conda-forge environment, unless it is there.
conda() {
  [ -d "$1/conda-meta" ] ||
    micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$@"
}

# program FOLDER PACKAGE: copy a conda-forge program, with its libraries, to its installer's folder.
program() {
  conda "$downloads/$2" "$2"
  mkdir -p "$1"
  cp -r --remove-destination "$downloads/$2/lib" "$1/.."
  cp --remove-destination "$downloads/$2/bin/$2" "$1"
}

# system PACKAGE...: stop unless these Debian packages, which only root can add, are installed.
system() {
  dpkg -s "$@" >/dev/null 2>&1 || {
    echo "First run: sudo apt-get install $*" >&2
    return 1
  }
}
