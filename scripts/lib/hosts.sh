# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# The testbed with one guest per host, seen from the machine. Needs common.sh. hosts_guest.sh is the
# other side. They meet in each guest's output directory, so that no command needs the network.

# shellcheck source=scripts/lib/debs.sh
source "$ROCEMP_ROOT/scripts/lib/debs.sh"

HOSTS=(h0 h1 h2 h3)
HOSTS_TOPOLOGY='leaf-spine(2,2,2)'
declare -A hosts_pids=()

# on GUEST TEXT...: like ssh, but the output comes at the end. Several may run at once.
on()
{
	local dir=$HOSTS_OUT/$1 n=0 status

	[[ -f $dir/pid ]] || { echo "on: there is no guest '$1'" >&2 && return 125; }
	until mkdir "$dir/jobs/$n" 2>/dev/null; do
		[[ -d $dir/jobs/$n ]] || return 125
		n=$((n + 1))
	done
	local job=$dir/jobs/$n

	echo "${*:2}" >"$job/draft" && mv "$job/draft" "$job/command" || return 125
	until [[ -s $job/status ]]; do
		kill -0 "$(<"$dir/pid")" 2>/dev/null ||
			{ echo "on: $1 has stopped" >&2 && cat "$dir/log" >&2 && return 125; }
		sleep 0.2
	done
	cat "$job/stdout"
	cat "$job/stderr" >&2
	read -r status <"$job/status"
	return "$status"
}

# hosts_each COMMAND...: at once for every host, whose name is appended. Fails if any does.
hosts_each()
{
	local host pid pids=() status=0

	for host in "${HOSTS[@]}"; do
		"$@" "$host" &
		pids+=($!)
	done
	for pid in "${pids[@]}"; do
		wait "$pid" || status=1
	done
	return $status
}

# hosts_boot GUEST TESTBED-OPTION...
hosts_boot()
{
	local dir=$HOSTS_OUT/$1

	rm -rf "$dir" && mkdir -p "$dir/jobs" || return
	# In a session of its own, the scheduler does not make a guest wait for its busy neighbours.
	setsid "$ROCEMP_ROOT/scripts/testbed" --no-module --memory 1024 --timeout 0 --out "$dir" \
		"${@:2}" -- bash "$ROCEMP_ROOT/scripts/lib/hosts_guest.sh" </dev/null &>"$dir/log" &
	hosts_pids[$1]=$!
	echo $! >"$dir/pid"
}

hosts_join()
{
	local cable

	# shellcheck disable=SC2016 # for the guest
	cable=$(on switch switch_plug "${1#h}") &&
		on "$1" 'host_install "$TESTBED_OUT"/*.{dkms.tar.gz,deb} &&' host_connect "$cable"
}

# hosts_start DIR KERNEL...: the hosts take the kernels in turn.
hosts_start()
{
	local kernels=("${@:2}") cables=() host kernel

	debs_get
	mkdir -p "$1" && HOSTS_OUT=$(realpath "$1") && hosts_sockets=$(mktemp -dt rocemp-cables.XXXXXX) ||
		return
	export HOSTS_OUT
	for host in "${HOSTS[@]}"; do
		cables+=(--cable "$hosts_sockets/$host")
	done
	hosts_boot switch --topology "$HOSTS_TOPOLOGY" "${cables[@]}" && on switch true || return
	for host in "${HOSTS[@]}"; do
		kernel=${kernels[${host#h} % ${#kernels[@]}]}
		debs_module_get "$kernel"
		hosts_boot "$host" --kernel "$kernel" --systemd --cable "$hosts_sockets/$host" &&
			cp "$DEBS"/rocemp{,-dkms}_*.deb "$DEBS_MODULE"/*.dkms.tar.gz "$HOSTS_OUT/$host" ||
			return
	done
	say 'booting the hosts, and installing the packages on them'
	hosts_each hosts_join
}

# Fails if a guest had died, or its kernel reported a fault.
hosts_stop()
{
	local guest status=0

	for guest in "${!hosts_pids[@]}"; do
		touch "$HOSTS_OUT/$guest/stop"
	done
	for guest in "${!hosts_pids[@]}"; do
		wait "${hosts_pids[$guest]}" || { cat "$HOSTS_OUT/$guest/log" >&2 && status=1; }
	done
	hosts_pids=()
	hosts_abort
	return $status
}

hosts_abort()
{
	((!${#hosts_pids[@]})) || { kill "${hosts_pids[@]}" 2>/dev/null; wait "${hosts_pids[@]}"; } || true
	rm -rf "${hosts_sockets:-}"
}
