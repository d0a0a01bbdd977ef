#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# In a root of Debian 11, whose glibc 2.31 and libbpf 0.3 are older than those of RHEL 9 and Ubuntu
# 22.04: the RPMs build with no warning, install, run, and go again. The main job then runs on its Linux 5.10.
# shellcheck disable=SC2317 # the helpers run through check

# shellcheck source=selftests/lib.sh
source "$(dirname "$0")/../lib.sh"
# shellcheck source=scripts/lib/portable.sh
source "$ROCEMP_ROOT/scripts/lib/portable.sh"
# shellcheck source=scripts/lib/packages.sh
source "$ROCEMP_ROOT/scripts/lib/packages.sh"

# The root's RPM database knows none of Debian's packages.
RPM='rpm --dbpath /var/lib/rpm --nodeps'

# with_agent TEXT: runs it beside an agent, in a network namespace of their own.
with_agent()
{
	debian_run "unshare --net bash -ec '
		mount -t sysfs sysfs /sys
		ip link add near up type veth peer name far
		ip address add 192.0.2.1/24 dev near
		rocemp agent --dev near --actuator verbs &
		for _ in {1..100}; do rocemp status &>/dev/null && break; sleep 0.1; done
		$1
		kill \$! && wait \$!'"
}

((!EUID)) || skip_all 'a root of Debian needs root'
debian_root_get 11
debian_copy_source || exit
check_fails 'scripts/demo says what it needs' 'needs Debian 12 or 13, and has installed nothing' \
	debian_run /src/scripts/demo
check 'the packages to build with install' debian_run "apt-get -qq update &&
	DEBIAN_FRONTEND=noninteractive apt-get -qq install -y --no-install-recommends \
		$(packages_listed product | xargs) dkms iproute2 rpm" || exit

debian_run "$RPM --erase rocemp rocemp-dkms; rm -rf /src/build/rpm" &>/dev/null
debian_run 'make -C /src rpm RPMFLAGS=--nodeps' &>"$TEST_TMP/log"
check 'make rpm gives two packages' debian_run \
	'ls /src/build/rpm/RPMS/*/rocemp-[0-9]*.rpm /src/build/rpm/RPMS/noarch/rocemp-dkms-*.rpm' ||
	{ note "$(tail -n 40 "$TEST_TMP/log")" && exit; }
check 'without a warning' lacks '[Ww]arning' cat "$TEST_TMP/log"
check 'the library does not pass for libibverbs' lacks libibverbs \
	debian_run 'rpm -qp --provides /src/build/rpm/RPMS/*/*.rpm'

check 'they install' debian_run "$RPM --install /src/build/rpm/RPMS/*/*.rpm"
check 'DKMS has the module' grep rocemp <(debian_run 'dkms status')
check 'the agent runs, and attaches its reflector' grep -E '^reflector +(generic XDP|tc ingress)' \
	<(with_agent 'rocemp status')
check 'the library loads' grep librocemp-verbs <(debian_run 'rocemp run -- cat /proc/self/maps')

check 'they are erased' debian_run "$RPM --erase rocemp rocemp-dkms"
check_silent 'and leave nothing' debian_run "find /etc /usr /var/lib/dkms -name '*rocemp*'"

check_main_job 5.10
