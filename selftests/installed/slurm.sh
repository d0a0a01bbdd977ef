#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Debian's Slurm runs the prolog and epilog on four nodes of two rails each. Every node has a slurmd,
# and an agent with the packaged configuration. The nodes' names lead to a management network.
#
#        s2.0      s2.1
#     s1.0 s1.1  s1.2 s1.3     n0 and n1 have a NIC under each of the first two leaves,
#       n0  n1     n2  n3      and n2 and n3 under each of the others.
# shellcheck disable=SC2317 # the helpers run through check

if [[ ! -d /run/testbed ]]; then
	set -e
	# shellcheck source=scripts/lib/common.sh
	source "$(dirname "$0")/../../scripts/lib/common.sh"
	# shellcheck source=scripts/lib/unpack.sh
	source "$ROCEMP_ROOT/scripts/lib/unpack.sh"
	rm -rf "$ROCEMP_ROOT/build/staged"
	make -s -C "$ROCEMP_ROOT" install DESTDIR="$ROCEMP_ROOT/build/staged" PREFIX=/usr
	trees=("$ROCEMP_ROOT/build/staged")
	for package in slurmctld slurmd slurm-client slurm-wlm-basic-plugins munge; do
		unpack_package $package "$CACHE/$package"
		trees+=("$CACHE/$package")
	done
	exec "$ROCEMP_ROOT/scripts/testbed" --timeout 3000 --out "$ROCEMP_ROOT/build/test-logs/slurm" \
		-- "$0" "${trees[@]}"
fi

# shellcheck source=selftests/agent_lib.sh
source "$(dirname "$0")/../agent_lib.sh"
# shellcheck source=scripts/lib/rails.sh
source "$ROCEMP_ROOT/scripts/lib/rails.sh"

SYSLOG=$TESTBED_OUT/syslog
TARGET=0.95
# The iterations that a job may take to reach its speed.
EARLY=3
SLURMD_PIDS=()

# Programs that lie in the guest's memory start without a wait, during which its clock would race.
software_install()
{
	local tree program

	for tree; do
		tar -C "$tree" --exclude ./usr/share/doc --exclude ./usr/share/man --exclude '*.bpf.o' -c . |
			tar -C / --keep-directory-symlink --no-overwrite-dir -x || return
	done
	for program in /usr/sbin/*-wlm; do
		ln -sf "$program" "${program%-wlm}"
	done
	printf '#!/bin/sh\necho "$*" >>%q\n' "$SYSLOG" | install /dev/stdin /usr/bin/logger
	: >"$SYSLOG"
}

slurm_configure()
{
	local node

	mkdir -p /etc/slurm /run/slurm /run/munge /var/{lib,log}/munge
	echo '127.0.0.1 localhost testbed' >/etc/hosts
	: >/etc/resolv.conf
	for node in {0..3}; do
		echo "192.0.2.1$node n$node" >>/etc/hosts
		ip address add "192.0.2.1$node/32" dev lo
	done
	# The plugin for cgroup v2 would want systemd, although nothing here uses a cgroup.
	echo CgroupPlugin=cgroup/v1 >/etc/slurm/cgroup.conf
	cat >/etc/slurm/slurm.conf <<-EOF
		ClusterName=test
		SlurmctldHost=testbed(127.0.0.1)
		SlurmUser=root
		StateSaveLocation=/run/slurm
		SlurmdSpoolDir=/run/slurm/%n
		SlurmdPidFile=/run/slurm/%n.pid
		SlurmctldLogFile=/run/slurm/slurmctld.log
		SlurmdLogFile=/run/slurm/%n.log
		ProctrackType=proctrack/pgid
		SelectType=select/cons_tres
		SelectTypeParameters=CR_CPU
		SlurmdParameters=config_overrides
		SchedulerParameters=bf_interval=2,batch_sched_delay=0,sched_interval=2
		AuthInfo=cred_expire=30
		MessageTimeout=30
		ReturnToService=2
		$(sed -n 's/^    \(Prolog.*=\|Epilog=\)/\1/p' "$ROCEMP_ROOT/Documentation/guide/jobs.md")
		NodeName=n[0-3] CPUs=2 Port=[6820-6823]
		PartitionName=all Nodes=ALL Default=YES
	EOF
}

# on_node N COMMAND...: it sees only that node's RDMA devices and run directory, and replaces the
# calling subshell.
on_node()
{
	local nic links=()

	for nic in ${RAILS[$1]}; do
		links+=("$(realpath "/sys/class/infiniband/rxe$nic")")
	done
	mkdir -p "$AGENTS/$1" /run/rocemp
	# shellcheck disable=SC2016 # for the inner shell
	exec unshare --mount sh -ec 'mount --bind "$1" /run/rocemp
		mount -t tmpfs rdma /sys/class/infiniband && ln -s $2 /sys/class/infiniband
		shift 2 && exec "$@"' sh "$AGENTS/$1" "${links[*]}" "${@:2}"
}

slurmd_start()
{
	on_node "$1" slurmd -D -N "n$1" &>/dev/null &
	SLURMD_PIDS[$1]=$!
}

# nodes_start_agents [OPTION...]
nodes_start_agents()
{
	local node

	for node in {0..3}; do
		on_node "$node" /usr/bin/rocemp agent --config /etc/rocemp/rocemp.conf "$@" \
			&>>"$TESTBED_OUT/agent$node.log" &
		AGENT_PIDS[node]=$!
	done
	for node in {0..3}; do
		agent_await "$node" || return
	done
}

logs_keep()
{
	cp /run/slurm/*.log "$TESTBED_OUT"
}

nodes_are_idle()
{
	[[ $(sinfo --noheader --format '%D %t') == '4 idle' ]]
}

# holders NAME: prints the nodes whose agents have the job, or 'none'.
holders()
{
	local node found=()

	for node in {0..3}; do
		! agent_run "$node" job show "$1" &>/dev/null || found+=("n$node")
	done
	echo "${found[*]:-none}"
}

# held_by NAME 'NODE...'
held_by()
{
	[[ $(holders "$1") == "$2" ]] || ! holders "$1"
}

submit()
{
	sbatch --parsable --output /dev/null --chdir / "$@"
}

# The traffic's generator drives all NICs from one process, so the first task runs it for all, in the
# order in which Slurm has placed the tasks. Prints each iteration's share of line rate.
train()
{
	local node ranks=''

	printf 'n%s\n' 0 2 1 3 >"$TEST_TMP/order"
	cat >"$TEST_TMP/task" <<-EOF
		echo "\$SLURM_PROCID \${SLURMD_NODENAME#n}"
	EOF
	for node in $(SLURM_HOSTFILE=$TEST_TMP/order srun --jobid "$1" --ntasks 4 \
		--distribution arbitrary sh "$TEST_TMP/task" | sort -n | cut -d ' ' -f 2); do
		ranks+=" ${RAILS[node]}"
	done
	ranks=$(xargs <<<"$ranks")
	srun --jobid "$1" --nodes 1 --ntasks 1 rocemp-train --order "${ranks// /,}" --rails 2 \
		--iterations "$2" --rate "$(fabric_rate)" | jq -cs 'map(.share)'
}

# test_speed JOB NAME
test_speed()
{
	local shares

	shares=$(train "$1" $((EARLY + 3)))
	note "with $2, in each iteration: $shares"
	check "with $2, ranks in arbitrary order reach $TARGET of line rate" \
		jq -en "$shares | .[$EARLY:] | length == 3 and min >= $TARGET"
}

# has_jobs NODE SIZES: those are the numbers of NICs in its agent's Slurm jobs.
has_jobs()
{
	agent_says "$1" "map(select(.name | startswith(\"slurm-\")).hosts) == $2" job show
}

test_rails()
{
	local id

	id=$(submit --nodes 4 --wrap 'sleep infinity')
	check 'every node gets the job' wait_for 90 held_by "slurm-$id" 'n0 n1 n2 n3'
	check 'with both rails of every node' agent_says 3 '.[0].hosts == 8' job show "slurm-$id"
	check "so 'rail env' names both" agent_says 1 '.UCX_NET_DEVICES | split(",") | length == 2' \
		rail env "slurm-$id"
	agents_run off >/dev/null
	note "ECMP's share of line rate: $(train "$id" 1)"
	agents_run on >/dev/null
	test_speed "$id" 'the defaults'
	# That is the default on hardware.
	agents_stop && nodes_start_agents --actuator label || exit
	test_speed "$id" label
	scancel "$id"
	check 'the epilog deletes it' wait_for 90 held_by "slurm-$id" none
}

test_heterogeneous()
{
	local id

	id=$(submit --nodelist 'n[2-3]' --nodes 2 : --nodelist n0 --wrap 'sleep infinity')
	check 'the parts of a heterogeneous job are one job' wait_for 90 held_by "slurm-$id" 'n0 n2 n3'
	check 'which has the NICs of all' has_jobs 0 '[6]'
	scancel "$id"
	check 'and ends' wait_for 90 held_by "slurm-$id" none
}

both_tasks_are_held()
{
	has_jobs 0 '[4, 4]' && has_jobs 1 '[4, 4]'
}

test_array()
{
	local id single

	id=$(submit --array 0-1 --nodelist 'n[0-1]' --nodes 2 --wrap 'sleep infinity')
	check "an array's tasks on the same nodes are a job each" wait_for 90 both_tasks_are_held
	scancel "${id}_0"
	check 'and end one by one' wait_for 90 has_jobs 1 '[4]'
	single=$(submit --nodelist n3 --wrap "touch $TEST_TMP/ran; sleep infinity")
	wait_for 90 test -e "$TEST_TMP/ran"
	check 'a job on one node is left out' held_by "slurm-$single" none
	scancel "$id" "$single"
}

# A job whose node goes down is requeued, and that node never runs its epilog.
test_node_failure()
{
	local id

	id=$(submit --requeue --nodes 2 --exclude n3 --wrap 'sleep infinity')
	wait_for 90 held_by "slurm-$id" 'n0 n1' >&2 || return
	kill -KILL "${SLURMD_PIDS[1]}" && wait "${SLURMD_PIDS[1]}" 2>/dev/null
	rm -r /run/slurm/n1
	scontrol update NodeName=n1 State=DOWN Reason=test
	check 'a requeued job gets its new nodes' wait_for 240 held_by "slurm-$id" 'n0 n1 n2'
	check 'in place of the old' agent_says 0 '.[0] | .hosts == 4' job show "slurm-$id"
	slurmd_start 1
	submit --nodelist 'n[1,3]' --nodes 2 --wrap true >/dev/null
	check 'the node that was down collects it' wait_for 240 held_by "slurm-$id" 'n0 n2'
	check 'and says so' wait_for 30 grep "deleted slurm-$id" "$SYSLOG"
	scancel "$id"
}

software_install "$@" && slurm_configure || exit
rails_create 'leaf-spine(4,2,2)+rails(2,pod)' || exit
insmod "$ROCEMP_KO"
nodes_start_agents || exit
mungekey --create --force && munged --force || exit
spawn slurmctld -D 2>/dev/null
for node in {0..3}; do
	slurmd_start "$node"
done
defer logs_keep
check 'Slurm is up' wait_for 60 nodes_are_idle || exit

test_rails
test_heterogeneous
test_array
wait_for 90 nodes_are_idle
check_silent 'nothing has been logged so far' cat "$SYSLOG"
test_node_failure
check 'no node has been drained' wait_for 90 nodes_are_idle
check 'the agents end cleanly' agents_stop
