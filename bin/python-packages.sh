# shellcheck shell=bash
# Sourced from the repository's root: fills .venv with uv when present, else with venv and pip.

note() { echo "$*" >&2; }
fail() { note "$*"; exit 1; }
have() { command -v "$1" >/dev/null; }

is_new_enough() { "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; }

# Asked from outside the repository, where pyenv would insist on the version in .python-version.
find_python() (
  cd /
  for python in python3 python3.11 python3.12 python3.13 python3.14 python3.15 python; do
    if is_new_enough "$python"; then
      "$python" -c 'import sys; print(sys.executable)'
      return
    fi
  done
)

have_uv() { uv --version >/dev/null 2>&1; }

create_venv() {
  local python
  python=$(find_python)
  if have_uv; then
    # uv downloads a Python only when none here will do.
    uv venv --quiet --clear --python "${python:->=3.11}" .venv
  elif [ -z "$python" ]; then
    fail "Acuse needs Python 3.11 or newer; found $(python3 --version 2>/dev/null || echo none)." \
      "Install a newer Python, or uv, and run this again."
  elif ! "$python" -m venv --clear .venv; then
    rm -rf .venv
    fail "Could not create .venv with $python. On Debian and Ubuntu, install python3-venv."
  fi
}

# install_python_packages [GROUP...]: Acuse, its extra `local` and these groups. Removes nothing.
install_python_packages() {
  local group groups="" stamp=.venv/.installed fingerprint
  for group in "$@"; do
    groups="$groups --group $group"
    stamp="$stamp-$group"
  done
  fingerprint=$({ pwd -P; cat pyproject.toml uv.lock; } | cksum)

  is_new_enough .venv/bin/python || create_venv
  [ "$(cat "$stamp" 2>/dev/null)" != "$fingerprint" ] || return 0

  note "Installing Python packages into .venv"
  rm -f .venv/.installed*
  # shellcheck disable=SC2086  # $groups is a list of words.
  if have_uv; then
    UV_PROJECT_ENVIRONMENT=.venv uv sync --quiet --frozen --inexact --python .venv/bin/python \
      --extra local --no-default-groups $groups
  else
    .venv/bin/python -m pip --version >/dev/null 2>&1 || .venv/bin/python -m ensurepip >/dev/null
    .venv/bin/python -m pip install --quiet 'pip>=25.1' # The first to know --group.
    .venv/bin/python -m pip install --quiet --editable '.[local]' $groups
  fi
  # An install with groups also covers one without.
  echo "$fingerprint" | tee .venv/.installed >"$stamp"
}

# A second environment, with each of Acuse's dependencies at its lower bound. uv is in group `dev`.
install_lowest_versions() {
  local folder=.cache/lowest-versions fingerprint
  fingerprint=$({ pwd -P; cat pyproject.toml; } | cksum)
  [ "$(cat "$folder/.installed" 2>/dev/null)" != "$fingerprint" ] || return 0

  note "Installing the lowest allowed versions into $folder"
  .venv/bin/uv venv --quiet --clear --python .venv/bin/python "$folder" &&
    .venv/bin/uv pip install --quiet --python "$folder" --resolution lowest-direct \
      --requirements pyproject.toml --all-extras --editable . &&
    echo "$fingerprint" >"$folder/.installed"
}
