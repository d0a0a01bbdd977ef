# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# The guest's init: runs what scripts/testbed asked for, reports its status, and powers off.

CONTROL=/run/testbed
CGROUP=/sys/fs/cgroup/testbed

set -a
# shellcheck source=/dev/null
source $CONTROL/settings
PATH=$ROCEMP_ROOT/build:/usr/sbin:/usr/bin
HOME=/run/home
set +a
declare -a fabric_options command
# shellcheck source=/dev/null
source $CONTROL/arguments

guest_run()
{
	echo 0 >$CGROUP/cgroup.procs
	cd "$TESTBED_PWD" || exit 125
	if ((${#fabric_options[@]})); then
		# shellcheck source=scripts/lib/fabric.sh
		(source "$ROCEMP_ROOT/scripts/lib/fabric.sh" && fabric_create "${fabric_options[@]}") ||
			exit 125
	fi
	exec "$@"
}

guest_shell()
{
	stty -F /dev/ttyS1 rows "${TESTBED_SIZE% *}" cols "${TESTBED_SIZE#* }"
	(guest_run setsid -c bash --rcfile <(
		echo "PS1='testbed:\\w\\$ '; source \"\$ROCEMP_ROOT/scripts/lib/fabric.sh\""
	)) <>/dev/ttyS1 >&0 2>&0
}

# The virtual clock races while a process waits on the host, so the command writes to pipes.
guest_command()
{
	local status

	exec 3> >(exec cat >>$CONTROL/stdout)
	relays=($!)
	if [[ $TESTBED_ONE_STREAM ]]; then
		exec 4>&3
	else
		exec 4> >(exec cat >>$CONTROL/stderr)
		relays+=($!)
	fi
	(guest_run "${command[@]}") </dev/null >&3 2>&4 3>&- 4>&-
	status=$?
	exec 3>&- 4>&-
	echo 1 >$CGROUP/cgroup.kill
	wait "${relays[@]}"
	return $status
}

# kmemleak reports an object once it is five seconds old, and two scans have found it unchanged.
guest_report_leaks()
{
	local kmemleak=/sys/kernel/debug/kmemleak

	sleep 6
	echo scan >$kmemleak && echo scan >$kmemleak && cat $kmemleak &&
		grep -q 'debug_locks: *1' /proc/lockdep_stats ||
		echo '<2>BUG: kmemleak or lockdep has turned itself off' >/dev/kmsg
} >/dev/console

# The machine's own services stay out, and so do the marks that would make this a container.
guest_exec_systemd()
{
	rm -rf /etc/systemd/system/* /etc/fstab /.dockerenv /usr/sbin/policy-rc.d \
		/lib/systemd/system/{sysinit,sockets,timers}.target.wants /lib/systemd/system-generators
	cat >/etc/systemd/system/testbed.service <<-EOF
		[Unit]
		Wants=systemd-journald.service
		After=systemd-journald.service
		[Service]
		ExecStart=/bin/bash "${ROCEMP_ROOT//%/%%}/scripts/lib/guest.sh"
		StandardOutput=tty
	EOF
	exec env -i /lib/systemd/systemd --unit testbed.service --show-status=false
}

[[ -z $TESTBED_SYSTEMD || $$ != 1 ]] || guest_exec_systemd

# Changing a file's owner makes the overlay copy it up, into memory.
mapfile -t preload <$CONTROL/preload
chown -fh 0 "${preload[@]}"
# Every verbs program would otherwise wait for the drivers of a dozen NICs that the guest lacks.
mount -t tmpfs -o X-mount.mkdir,mode=755 drivers /etc/libibverbs.d &&
	echo 'driver rxe' >/etc/libibverbs.d/rxe.driver

mkdir $CGROUP "$HOME"
echo testbed >/proc/sys/kernel/hostname
ulimit -n 65536 -l unlimited
ip link set lo up
if ((${#command[@]})); then
	guest_command
else
	guest_shell
fi
echo $? >$CONTROL/status
[[ $TESTBED_KERNEL != debug ]] || guest_report_leaks
# QEMU ends at a reboot. To power off would take ACPI, which the debug kernel lacks.
echo b >/proc/sysrq-trigger
sleep infinity
