# shellcheck shell=bash
# Sourced after python-packages.sh: installs the servers and the browser that the tests use.

as_root() {
  if [ "$(id -u)" = 0 ]; then
    "$@"
  elif [ -t 0 ]; then
    sudo "$@"
  else
    sudo -n "$@"
  fi
}

# system_install APT_PACKAGE BREW_ARGUMENT...
system_install() {
  if have apt-get; then
    if [ -z "${apt_is_updated:-}" ]; then
      apt_is_updated=yes
      as_root apt-get update -qq
    fi
    as_root env DEBIAN_FRONTEND=noninteractive \
      apt-get install -y -qq --no-install-recommends "$1" >/dev/null
  else
    shift
    have brew && brew install "$@"
  fi
}

install_mailpit() {
  if have brew; then
    brew install mailpit
  else
    have micromamba &&
      micromamba create --yes --quiet --prefix "$PWD/.cache/mailpit" --channel conda-forge mailpit
  fi
}

# Debian starts a server as it installs it, unless policy-rc.d forbids that.
install_dovecot() {
  local policy=/usr/sbin/policy-rc.d status=0
  have apt-get || return 1
  if [ -e $policy ]; then
    system_install dovecot-imapd
  else
    printf '#!/bin/sh\nexit 101\n' >.cache/policy-rc.d
    as_root install -m 755 .cache/policy-rc.d $policy || return 1
    system_install dovecot-imapd || status=1
    as_root rm $policy
    ! have systemctl || as_root systemctl disable dovecot.service dovecot.socket 2>/dev/null || true
    return $status
  fi
}

# Unpacked and not installed, which would replace the machine's own mail server.
unpack_postfix() {
  local library
  [ ! -d .cache/postfix ] || return 0

  note "Unpacking Postfix"
  # Installing any package fetches apt's lists too. This one holds /etc/services, which it reads.
  have apt-get && system_install netbase || return 1
  for library in $(apt-cache depends postfix | sed -n 's/^  Depends: \(lib.*\)/\1/p'); do
    dpkg --status "$library" >/dev/null 2>&1 || system_install "$library" || return 1
  done
  (cd .cache && apt-get download -qq postfix && dpkg --extract postfix_*.deb postfix) &&
    rm .cache/postfix_*.deb
}

install_rails() {
  local part
  have apt-get || return 1
  for part in actionmailer activerecord sqlite3 webrick railties; do
    system_install "ruby-$part" || return 1
  done
}

# Browser tests answer the CDN's address with this file.
fetch_htmx() {
  local version file archive
  version=$(sed -n 's/^HTMX_VERSION = "\(.*\)"$/\1/p' tests/support/browser.py)
  file=.cache/htmx-$version.min.js
  archive=.cache/htmx.org-$version.tgz
  [ ! -s "$file" ] || return 0

  note "Fetching htmx $version"
  { have npm || system_install npm node; } &&
    (cd .cache && npm pack --loglevel=error "htmx.org@$version" >/dev/null) &&
    tar -xzOf "$archive" package/dist/htmx.min.js >"$file.part" &&
    mv "$file.part" "$file" &&
    rm "$archive"
}

install_node_clients() {
  ! cmp -s tests/clients/package.json .cache/node/package.json || return 0

  note "Installing the Node clients"
  mkdir -p .cache/node
  cp tests/clients/package.json .cache/node/
  if ! { { have npm || system_install npm node; } &&
    npm install --prefix .cache/node --ignore-scripts --loglevel=error >/dev/null; }; then
    rm .cache/node/package.json
    return 1
  fi
}

# From Debian alone, where each is a small package.
install_other_mailers() {
  have apt-get || return 1
  { ruby -rmail -e '' 2>/dev/null || system_install ruby-mail; } &&
    { have php || system_install php-cli; } &&
    { [ -d /usr/share/php/Symfony/Component/Mailer ] || system_install php-symfony-mailer; }
}

go_without() { note "Could not install $1. Tests that need it will skip, or fail if CI=true."; }

install_test_programs() {
  local absent program
  mkdir -p .cache
  absent=$(.venv/bin/python -c '
from tests.support.requirements import find
print(*(name for name in ("redis-server", "initdb", "pgbouncer", "chromium", "mailpit", "dovecot", "rails") if not find(name)))')

  for program in $absent; do
    note "Installing what provides $program"
    case $program in
      redis-server) system_install redis-server redis || go_without Redis ;;
      initdb) system_install postgresql postgresql@17 || go_without PostgreSQL ;;
      pgbouncer) system_install pgbouncer pgbouncer || go_without PgBouncer ;;
      chromium) system_install chromium --cask google-chrome || go_without Chromium ;;
      mailpit) install_mailpit || go_without "Mailpit (it comes from brew or micromamba)" ;;
      dovecot) install_dovecot || go_without Dovecot ;;
      rails) install_rails || go_without "Rails (it comes from apt)" ;;
    esac
  done
  unpack_postfix || go_without Postfix
  fetch_htmx || go_without htmx
  install_node_clients || go_without "the Node clients"
  install_other_mailers || go_without "Ruby's mail and Symfony Mailer"
}
