#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# testbed: --no-module
# Real QPs under librocemp-verbs.so, in an unprivileged process, with no module.
#
#	       /-- s2.0 --\
#	h0 - s1.0          s1.1 - h1
#	       \-- s2.1 --/

# shellcheck source=selftests/lib.sh
source "$(dirname "$0")/../lib.sh"
# shellcheck source=scripts/lib/verbs.sh
source "$ROCEMP_ROOT/scripts/lib/verbs.sh"

BYTES=65536
echo '0 1' >/run/flows

# crosses SPINE COMMAND...: a short transfer goes that way.
crosses()
{
	local before

	before=$(fabric_bytes s1.0 "$1")
	verbs_run "${@:2}" --flows /run/flows --bytes $BYTES >/dev/null &&
		(($(fabric_bytes s1.0 "$1") - before > BYTES))
}

# Sets $from to the spine that the QP is on, and $to to the other.
find_spines()
{
	from=s2.0 to=s2.1
	verbs_is_on 0 $from || from=s2.1 to=s2.0
}

# flows_over SPINE: more than the one window that a QP sends again when its ACKs are lost.
flows_over()
{
	local before

	before=$(fabric_bytes s1.0 "$1")
	sleep 0.5
	(($(fabric_bytes s1.0 "$1") - before > 2 * BYTES))
}

# limit_uplink SPINE RATE
limit_uplink()
{
	modprobe sch_netem && tc -n s1.0 qdisc replace dev "$1-0" root netem rate "$2" limit 10000 || exit
}

# says COMMAND FILTER
says()
{
	local answer

	answer=$(agent_run 0 -j "$1") && jq -en "input | $2" <<<"$answer" || ! echo "$answer"
}

links_are_probed()
{
	[[ $(agent_run 0 link show) == *' ok '* ]]
}

# claim QPN: reports a QP to the agent, as any local process can.
claim()
{
	rocemp-verbs-claim "$AGENTS/0" "$(fabric_addr 0)" "$(fabric_addr 1)" "$1"
}

fabric_create --topology 'leaf-spine(2,1,2)' --rate 4 --icmp-limit off || exit
fabric_blackhole 's*' && fabric_heal
# libibverbs goes on calling a device by the name that it first saw.
rdma dev set rxe0 name early
agents_start --actuator verbs || exit
rdma dev set early name rxe0
check 'the agent follows a renamed RDMA device' wait_for 30 says status '.devices[0].rdma_dev == "rxe0"'
chmod 666 /dev/infiniband/uverbs*
chmod 777 /run

verbs_stream_start setpriv --reuid 1 --regid 1 --clear-groups rocemp-load --flows /run/flows \
	--message 32768 --depth 2 || exit
check 'with no job, a QP waits for its peer to be traced, and takes a known path' says flow \
	'length == 1 and all(.state == "steered" and .hops and .movable and .process == "rocemp-load")'
read -r qpn _ < <(agent_run 0 status | tail -n 1)
check_eq "another process gets no port for that QP, nor for one that does not exist" '0 0' \
	"$(claim "$qpn") $(claim 9999)"
check 'and the QP stays with its owner' says status \
	".devices[0] | .counters.foreign_reports == 2 and [.first_qps[].pid] == [$verbs_pid]"

verbs_learn 0 1
find_spines
verbs_pin 0 1 "$to"
if [[ $TESTBED_KERNEL == 6.1 ]]; then
	sleep 5
	check 'a busy QP stays, as this rxe drops packets while it drains' flows_over "$from"
else
	check 'a busy QP moves' wait_for 10 verbs_is_on 0 "$to"
	check 'and goes on over the new path' flows_over "$to"
fi
check 'with the right data' verbs_stream_stop
check 'in order' jq -en 'input | all(.counters[]; . == 0)' $VERBS_RESULT

verbs_pin 0 1 s2.0
check 'a program that links libibverbs is steered' crosses s2.0 rocemp-load
verbs_pin 0 1 s2.1
check 'so is one that opens it as NCCL does' crosses s2.1 env -u LD_PRELOAD rocemp-load-dl
verbs_pin 0 1 s2.0
check 'and as NCCL did before 2.30.3' crosses s2.0 env -u NCCL_IBVERBS_LIB rocemp-load-dl

# The QP's window takes 2.9 s to cross s2.0, so its PSN stands still for longer than an idle one's.
if [[ $TESTBED_KERNEL != 6.1 ]]; then
	limit_uplink s2.0 180kbit
	verbs_stream_start rocemp-load --flows /run/flows --message 32768 --depth 2 || exit
	verbs_pin 0 1 s2.1
	check 'a QP leaves a long queue' wait_for 30 flows_over s2.1
	verbs_stream_stop
	check 'only once that has drained' jq -en 'input | .ok and all(.counters[]; . == 0)' $VERBS_RESULT
	limit_uplink s2.0 4mbit
fi
agent_run 0 path unpin "$(fabric_addr 1)" >/dev/null

verbs_stream_start rocemp-load --flows /run/flows --message 32768 --depth 2 || exit
wait_for 20 links_are_probed || exit
find_spines
fabric_blackhole "$from"
check 'a QP leaves a silent spine' wait_for 30 verbs_is_on 0 "$to"
check 'and carries on' wait_for 30 flows_over "$to"
agent_stop 0 KILL 2>/dev/null
check 'though its agent is killed' flows_over "$to"
check 'and loses no data' verbs_stream_stop
