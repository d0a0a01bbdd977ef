# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# What the tests of other releases share. Needs selftests/lib.sh.

# shellcheck source=scripts/lib/debian.sh
source "$ROCEMP_ROOT/scripts/lib/debian.sh"

# check_main_job KERNEL: the module is built in that kernel's release, and the agents on the machine.
check_main_job()
{
	local laps

	# shellcheck disable=SC2016 # for the guest
	laps=$("$ROCEMP_ROOT/scripts/testbed" --kernel "$1" --timeout 3000 --topology 'leaf-spine(4,4,4)' -- bash -ec '
		for lib in agents rings traffic; do source "$ROCEMP_ROOT/scripts/lib/$lib.sh"; done
		uname -r >&2
		ring_shuffle 1
		agents_start --actuator label
		(traffic_train "${RING[*]}" --iterations 6)
		agents_stop' | jq -cs 'map(.share)')
	note "shares of line rate: $laps"
	check "on Linux $1, a ring with no job file reaches 0.95 from its fourth iteration" \
		jq -en "$laps | .[3:] | length == 3 and min >= 0.95"
	check_silent 'with a module that built without a warning' cat "$ROCEMP_ROOT/build/kmod-$1/log"
}
