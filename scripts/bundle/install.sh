#!/bin/sh
# Installs the bundle that it is in. It needs no network but the way to the collector.
set -eu
umask 022

usage() {
  cat <<'TEXT'
Usage:
  install.sh agent [--join TOKEN] [--at-boot]   install or upgrade the agent's service, and join a collector
  install.sh collector [--grpc HOST:PORT]       install or upgrade the collector's service
  install.sh check                              only check that this machine can run the bundle

  --join TOKEN            from `airworthy token`, or in AIRWORTHY_JOIN. An upgrade needs none.
                          `-` reads it from standard input, where `ps` cannot see it
  --at-boot               for disk images: keep the token, and join when the service first starts
  --grpc HOST:PORT        where agents connect: 0.0.0.0:9471 lets other machines in
  --advertise HOST:PORT   the address in join tokens, where nodes cannot resolve this machine's name
  --root FOLDER           install under this folder, and start nothing
TEXT
}

fail() {
  echo "install.sh: $1" >&2
  exit 2
}

check_machine() {
  needs() { sed -n "s/^$1=//p" "$bundle/NEEDS"; }
  [ "$(uname -m)" = "$(needs machine)" ] || fail "this bundle is for $(needs machine), and this machine is $(uname -m)"
  glibc=$(getconf GNU_LIBC_VERSION 2>/dev/null) || fail 'this machine does not use glibc'
  [ "$(printf '%s\n' "${glibc#glibc }" "$(needs glibc)" | sort -V | head -n 1)" = "$(needs glibc)" ] ||
    fail "this bundle needs glibc $(needs glibc), and this machine has $glibc. docs/reference/install.md says how to build for it"
  (cd "$bundle" && LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}node/lib \
    node/node -e "require('better-sqlite3')(':memory:'); require('koffi'); require('snappy')") ||
    fail "its binaries do not load here. They need libstdc++ with GLIBCXX $(needs glibcxx)"
}

# Replaces one variable of an environment file, and keeps the rest.
set_variable() {
  (umask 077 && { grep -v "^$2=" "$1" 2>/dev/null || true; echo "$2=$3"; } >"$1.new")
  mv "$1.new" "$1"
}

# A running service loads some of its files late, so it must not outlive them.
replace_files() {
  [ "$bundle" != "$home" ] || return 0
  rm -rf "$home.new" "$home.old"
  cp -R "$bundle" "$home.new"
  for unit in $running; do systemctl stop "$unit"; done
  [ ! -e "$home" ] || mv "$home" "$home.old"
  mv "$home.new" "$home"
  rm -rf "$home.old"
}

# Runs the agent until it has joined, so that a wrong token shows here, and the token need not be kept.
join_now() {
  set --
  [ -z "$root" ] || set -- --data-dir "$root/var/lib/airworthy/agent"
  [ ! -e "$root/etc/airworthy/agent.yaml" ] || set -- "$@" --config "$root/etc/airworthy/agent.yaml"
  [ -n "$root" ] || systemctl stop airworthy-agent
  log=$(mktemp)
  AIRWORTHY_JOIN=$token timeout --kill-after=30 120 "$home/bin/airworthy" agent "$@" >"$log" 2>&1 &
  agent=$!
  while kill -0 "$agent" 2>/dev/null && ! grep -q 'agent started' "$log"; do sleep 1; done
  kill "$agent" 2>/dev/null || true
  wait "$agent" || true
  grep -q 'agent started' "$log" || problem=$(tail -n 1 "$log" | grep . || echo 'the agent did not start in two minutes')
  rm -f "$log"
}

role=${1:-}
case $role in
  agent | collector | check) shift ;;
  -h | --help) usage && exit 0 ;;
  *) usage >&2 && exit 2 ;;
esac
token=${AIRWORTHY_JOIN:-} at_boot='' grpc='' advertise='' root='' running='' problem=''
while [ $# -gt 0 ]; do
  case $role:$1 in
    agent:--at-boot) at_boot=yes && shift && continue ;;
    agent:--join) token=${2:-} ;;
    collector:--grpc) grpc=${2:-} ;;
    collector:--advertise) advertise=${2:-} ;;
    *:--root) root=$(readlink -m "${2:-.}") ;;
    *) fail "$role has no option $1: see --help" ;;
  esac
  [ -n "${2:-}" ] || fail "$1 needs a value"
  shift 2
done
if [ "$token" = - ]; then
  token=$(cat)
  [ -n "$token" ] || fail 'no token came on standard input'
fi
unset AIRWORTHY_JOIN
token=$(printf %s "$token" | tr -d "[:space:]'\"")
bundle=$(dirname "$(readlink -f "$0")")
home=$root/opt/airworthy

check_machine
[ "$role" != check ] || { echo 'This machine can run the bundle.' && exit 0; }
[ -n "$root" ] || [ "$(id -u)" = 0 ] || fail 'run it as root'
[ -n "$root" ] || [ -d /run/systemd/system ] || fail "systemd does not run here. $bundle/bin/airworthy works as it is"
[ "$role" != agent ] || [ -n "$token" ] || [ -e "$root/etc/systemd/system/airworthy-agent.service" ] ||
  fail "give --join TOKEN, which \`airworthy token\` prints on the collector"
for unit in airworthy-collector airworthy-agent; do
  if [ -z "$root" ] && systemctl --quiet is-active "$unit"; then running="$running $unit"; fi
done

mkdir -p "$root/opt" "$root/usr/local/bin" "$root/etc/airworthy" "$root/etc/systemd/system" "$root/etc/sysusers.d"
replace_files
ln -sfnr "$home/bin/airworthy" "$root/usr/local/bin/airworthy"
cp "$home/deploy/systemd/airworthy-$role.service" "$root/etc/systemd/system/"
[ -n "$root" ] || systemctl daemon-reload
if [ "$role" = collector ]; then
  cp "$home/deploy/systemd/airworthy.sysusers.conf" "$root/etc/sysusers.d/airworthy.conf"
  systemd-sysusers ${root:+"--root=$root"} airworthy.conf
  [ -z "$grpc" ] || set_variable "$root/etc/airworthy/collector.env" AIRWORTHY_GRPC_LISTEN "$grpc"
  [ -z "$advertise" ] || set_variable "$root/etc/airworthy/collector.env" AIRWORTHY_GRPC_ADVERTISE "$advertise"
elif [ -n "$token" ] && [ -n "$at_boot" ]; then
  set_variable "$root/etc/airworthy/agent.env" AIRWORTHY_JOIN "$token"
elif [ -n "$token" ]; then
  # The collector to join may be this machine's own.
  case $running in *collector*) systemctl start airworthy-collector ;; esac
  join_now
fi

if [ -z "$problem" ]; then
  systemctl --quiet ${root:+"--root=$root"} enable "airworthy-$role"
  [ -n "$root$at_boot" ] || running="$running airworthy-$role"
fi
# shellcheck disable=SC2086 # It is a list.
[ -z "$running" ] || systemctl restart $running
[ -z "$problem" ] || fail "the files are installed, but this node has not joined: $problem"
echo "Installed airworthy-$role $("$home/bin/airworthy" --version)."
[ "$role" = agent ] || echo "\`airworthy token\` prints the line that joins a node."
