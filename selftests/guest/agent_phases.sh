#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Agents learn a ring from its traffic, and plan its next start from their export or from NCCL's log.
#
#     s2.0  s2.1
#      | \  / |      The ring is 0 2 1 3, so every flow crosses a spine.
#     s1.0  s1.1     Hosts 0 and 1 read PSNs; 2 and 3 count packets.
#     0  1  2  3
# shellcheck source=selftests/agent_lib.sh
source "$(dirname "$0")/../agent_lib.sh"

RING=(0 2 1 3)
BYTES=262144
DECLARED='map(select(.name | startswith("learned:") | not))'

fabric_create --topology 'leaf-spine(2,2,2)' --icmp-limit off || exit
# libibverbs goes on calling a device by the name that it first saw.
rdma dev set rxe0 name early
for host in 0 1; do
	agent_start $host --actuator label && agent_start $((host + 2)) --actuator packet || exit
done
rdma dev set early name rxe0
check 'an agent follows a renamed RDMA device' wait_for 30 agent_prints 0 '"rxe0"' status

# all_say FILTER ARGUMENT...: FILTER is true of the list of all the agents' rows.
all_say()
{
	holds "[., inputs] | add | $1" agents_run -j "${@:2}"
}

# nccl_log RANK
nccl_log()
{
	local prefix next=$((($1 + 1) % 4)) previous=$((($1 + 3) % 4))

	prefix="$1: node${RING[$1]}:70:91 [0] NCCL INFO"
	cat <<-END
		$prefix NET/IB : Using [0]rxe0:1/RoCE [RO]; OOB eth0:192.0.2.1<0>
		$prefix comm 0x5a rank $1 nranks 4 cudaDev 0 nvmlDev 0 busId 1b000 commId 0x7 - Init COMPLETE
		$prefix Channel 00/0 : ${previous}[0] -> $1[0] [receive] via NET/IB/0
		$prefix Channel 00/0 : $1[0] -> ${next}[0] [send] via NET/IB/0
	END
}

# With one label for all, only a plan can part the flows.
ring_is_planned()
{
	[[ $(most_flows $BYTES carries true --order 0,2,1,3 --bytes $BYTES --label 7) == 1 ]] &&
		all_say "$DECLARED"' | length == 4 and all(.flows == 4 and .guarantee)' job show
}

check_fails 'there is nothing to export at first' 'has repeated yet' agent_run 0 phase export

rocemp-load --order 0,2,1,3 --bytes $BYTES --rounds 6 --gap 2.5 --jitter 0.1 >"$TEST_TMP/load"
period=$(jq '(.rounds[5].start - .rounds[1].start) / 4' "$TEST_TMP/load")
check 'both sources find the ring, its period and the next burst' all_say '
	map(.source) == ["psn", "psn", "counters", "counters"] and
	map(.flows[].dst) == ["10.0.2.2", "10.0.3.2", "10.0.1.2", "10.0.0.2"] and
	all(.kind == "ring" and (.period / '"$period"' - 1 | fabs) < 0.05 and
		(.flows[0].bytes / '$BYTES' - 1 | fabs) < 0.01 and
		(.next_burst - .timeline[-1].start - .period | fabs) < 0.001)' phase show
check 'it prints a timeline' grep -q QUIET-BEFORE <(agent_run 0 phase show)

agents_run phase export >"$TEST_TMP/flows"
check 'the joined exports are a job' agents_run job add ring --flows "$TEST_TMP/flows"
check 'that starts with no collision' ring_is_planned
agents_run job del ring >/dev/null

for rank in 0 1 2 3; do
	nccl_log $rank >"$TEST_TMP/log.$rank"
	echo "node$rank rails=$(fabric_addr $rank)" >>"$HOSTS"
done
check_fails 'a log that lacks ranks is refused' 'ranks 2-3 of a communicator of 4' \
	agent_run 0 job add ring --hosts "$HOSTS" --nccl-log "$TEST_TMP"/log.[01]
check_eq 'and installs nothing' '[]' "$(agent_run 0 -j job show | jq -c "$DECLARED")"
check 'a whole log is a job' agents_run job add ring --hosts "$HOSTS" --nccl-log "$TEST_TMP"/log.?
check 'that starts with no collision too' ring_is_planned
agents_run job del ring >/dev/null

agent_run 0 set learn_enabled 0 >/dev/null
check 'learning can be switched off' grep -q '"state": "off".*"qps": 0' <(agent_run 0 -j phase show)
