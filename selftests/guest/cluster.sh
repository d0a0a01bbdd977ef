#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Two jobs whose own plans take the same spine, and real agents that share an etcd.
#
#      s2.0   s2.1          job a: h0 and h2
#    s1.0       s1.1        job b: h1 and h3
#   h0  h1     h2  h3

# shellcheck source=selftests/agent_lib.sh
source "$(dirname "$0")/../agent_lib.sh"
# shellcheck source=scripts/lib/etcd.sh
source "$ROCEMP_ROOT/scripts/lib/etcd.sh"

declare -A RANKS=([a]='0 2' [b]='1 3') LOADS=()

# shows HOST REGEX ARGUMENT...
shows()
{
	local text

	text=$(agent_run "$1" "${@:3}") && echo "$text" && [[ $text =~ $2 ]]
}

# add JOB REGEX [JOB-OPTION...]
add()
{
	local host pid pids=()

	# shellcheck disable=SC2086 # one host a word
	agents_hosts_file ${RANKS[$1]} >"$HOSTS"
	for host in ${RANKS[$1]}; do
		shows "$host" "$2" job add "$1" --hosts "$HOSTS" --pattern ring "${@:3}" &
		pids+=($!)
	done
	for pid in "${pids[@]}"; do
		wait "$pid" || return
	done
}

# connect JOB LOAD-OPTION...
connect()
{
	rm -f "$TEST_TMP/ready"
	rocemp-load --order "${RANKS[$1]/ /,}" --ready "$TEST_TMP/ready" "${@:2}" >"$TEST_TMP/$1" &
	LOADS[$1]=$!
	wait_for 30 test -e "$TEST_TMP/ready"
}

# Both jobs' data arrives whole and in order.
finish()
{
	kill -USR1 "${LOADS[@]}" && wait_for 30 test -s "$TEST_TMP/a" -a -s "$TEST_TMP/b" &&
		sleep 0.1 && holds '[., input] | all(.ok and all(.counters[]; . == 0))' cat "$TEST_TMP"/[ab]
}

# spine HOST: the address at which its QP enters a spine.
spine()
{
	agent_run "$1" flow show | awk 'match($0, / 172[.][0-9.]+/) { print substr($0, RSTART, RLENGTH); exit }'
}

apart()
{
	differ "$(spine 0)" "$(spine 1)" && differ "$(spine 2)" "$(spine 3)"
}

together()
{
	local spines

	mapfile -t spines < <(for host in {0..3}; do spine "$host"; done)
	((${#spines[@]} == 4)) && [[ ${spines[0]} == "${spines[1]}" || ${spines[2]} == "${spines[3]}" ]]
}

delete_jobs()
{
	agent_run 0 job del a && agent_run 2 job del a && agent_run 1 job del b && agent_run 3 job del b
} >/dev/null

test_label()
{
	agents_start --actuator label --policy static --etcd "$ETCD_URL" || exit
	check 'a job is added once the cluster has planned it' add a ' 1 +1 +yes$'
	connect a --bytes 262144 --pause
	check 'QPs that cannot move are published' \
		wait_for 30 shows 1 'nics=4 .* fixed_qps=2 ' cluster show
	check 'a second job is planned round them' add b ' 1 +1 +yes$'
	connect b --bytes 262144 --pause
	check_eq 'so no link carries two flows' 1 "$(most_flows 262144 finish)"
	check 'flow show names the plan' shows 1 "cluster's plan" flow show
	fabric_blackhole s1.0 s2.0
	check 'a dead link is published' wait_for 60 shows 3 'bad_links=[1-9]' cluster show
	fabric_heal
	delete_jobs
	agents_stop
}

test_packet()
{
	local options=(--actuator packet --policy static --etcd "$ETCD_URL") host before seed

	etcd_stop
	rm -r "$ETCD_DIR"
	agents_start "${options[@]}" || exit
	check 'with etcd down, a job gets its own plan and says so' \
		add a 'yes.*with other jobs yet: http'
	for seed in {1..20}; do
		add b yes --seed "$seed" >/dev/null && ! apart && break
	done
	check 'such plans collide' together
	connect a --bytes 16384 --rounds 1000 --gap 1
	connect b --bytes 16384 --rounds 1000 --gap 1
	wait_for 30 shows 1 ' steering 1 ' status
	etcd_start || exit
	check 'once etcd is back, the leader reports two moves' wait_for 60 shows 0 moves=2 cluster show
	sleep 1
	check 'the running jobs are apart' apart
	check_eq 'and their hosts count the moves' 2 "$(agents_run job show | grep -c 'made 1 moves')"
	etcd_stop
	host=$(shows 0 'made 1 moves' job show >/dev/null && echo 0 || echo 1)
	before=$(spine "$host")
	agent_stop "$host" KILL 2>/dev/null
	agent_start "$host" "${options[@]}"
	wait_for 60 shows "$host" in-force job show
	check_eq 'a new agent keeps that plan without etcd' "$before" "$(spine "$host")"
	# A run that is cut short has not failed.
	kill "${LOADS[@]}"
	wait "${LOADS[@]}"
	check 'no packet was lost or out of order' \
		holds '[., input] | all(.failed_qps == 0 and .rounds[0].ok and all(.counters[]; . == 0))' cat "$TEST_TMP"/[ab]
	delete_jobs
	agents_stop
}

fabric_create --topology 'leaf-spine(2,2,2)' --icmp-limit off || exit
etcd_start || exit
test_label
test_packet
