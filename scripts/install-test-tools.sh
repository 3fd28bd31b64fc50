#!/usr/bin/env bash
# Installs the outside programs that `npm run test:real` drives. Needs Debian 12, root and micromamba.
# Debian's packages go into the system; conda-forge's go into AIRWORTHY_TEST_TOOLS.
set -euo pipefail

tools=${AIRWORTHY_TEST_TOOLS:-$HOME/.cache/airworthy-test-tools}

debian_packages=(
  binutils chromium dnsmasq-base ethtool fio g++ ibsim-utils infiniband-diags iperf3 ipmitool iproute2 libatomic1
  mariadb-server-core munge nftables openipmi openmpi-bin opensm openssl patchelf perftest prometheus
  prometheus-alertmanager shellcheck slurm-client slurmctld slurmd slurmdbd stress-ng systemd victoria-metrics
)

install_debian_packages() {
  local missing=()
  for package in "${debian_packages[@]}"; do
    dpkg-query -W -f='${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  # The tests start their own servers on loopback; the packages' services would listen everywhere.
  if [ ! -e /usr/sbin/policy-rc.d ]; then
    printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
    chmod +x /usr/sbin/policy-rc.d
    trap 'rm -f /usr/sbin/policy-rc.d' EXIT
  fi
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

install_conda_environment() {
  local name=$1
  shift
  [ "$(cat "$tools/$name/.installed" 2>/dev/null)" != "$*" ] || return 0
  if ! command -v micromamba >/dev/null; then
    echo "micromamba is needed to install $*: see https://mamba.readthedocs.io" >&2
    exit 1
  fi
  rm -rf "${tools:?}/$name"
  micromamba create -y -q -p "$tools/$name" -c conda-forge "$@"
  echo "$*" >"$tools/$name/.installed"
}

install_debian_packages
install_conda_environment nvidia cuda-nvml-dev cuda-driver-dev gds-tools
install_conda_environment cuda12 cuda-nvrtc=12.2 cuda-cudart-dev=12.2 cuda-driver-dev=12.2
install_conda_environment ptxas cuda-nvcc-tools=13
install_conda_environment python python=3.12 pytorch-cpu=2.13 numpy ruff mypy
install_conda_environment kubernetes kubernetes-server kubernetes-client kubernetes-helm etcd
install_conda_environment compose docker-compose
install_conda_environment node nodejs=26
install_conda_environment litestream litestream=0.5.10
