#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Bad input, and peers that fail: one line, a bounded time, and the plan in force untouched.
#
#      s2.0    s2.1
#      s1.0    s1.1
#     h0 h1   h2 h3      h3 runs no agent at first

# shellcheck source=selftests/agent_lib.sh
source "$(dirname "$0")/../agent_lib.sh"

ONE_LINE=$'[^\n]*'

# refuses NAME REGEX ARGUMENT...
refuses()
{
	check_fails "$1" "^rocemp: $ONE_LINE$2$ONE_LINE\$" agent_run 0 "${@:3}"
}

nobody()
{
	setpriv --reuid 65534 --regid 65534 --clear-groups "$@"
}

as_nobody()
{
	nobody rocemp "$@"
}

# Shell code that tries each netlink command and sysfs file of device $0, and prints what works.
# shellcheck disable=SC2016
TRY_MODULE='cd /sys/class/net/$0/rocemp && for file in * counters/*; do
	! { read -r value <$file && echo $value >$file; } 2>/dev/null || echo $file
done && rocemp-genl-try $0'

# asks TEXT: prints what h0's agent answers to another host that sends it.
asks()
{
	/usr/bin/python3 -S "$ROCEMP_ROOT/selftests/key/caller.py" "$(fabric_addr 3)" "$(fabric_addr 0)" root "$1"
}

fabric_create --topology 'leaf-spine(2,2,2)' --icmp-limit off
mkdir -p $AGENTS
refuses 'no agent' 'no agent is running' status
refuses 'an unknown device' "no network device 'nope'" agent --dev nope
refuses 'a missing module' 'modprobe' agent --dev h0 --actuator label
refuses 'an unknown actuator' 'choose from' agent --dev h0 --actuator magic
check_fails 'no privilege' 'run as root' as_nobody --run-dir /tmp/nobody agent --dev h0

for host in 0 1 2; do
	agent_start $host --actuator label
done
check 'doctor finds nothing wrong' agent_says 0 'length > 5 and all(.state == "ok")' doctor --dev h0
check 'it finds the RDMA device' agent_says 0 '.devices[0].rdma_dev == "rxe0"' status
refuses 'a second agent in one directory' 'another agent' agent --dev h3
check_fails 'a second agent on one device' 'only one agent' rocemp --run-dir /tmp/second agent --dev h0
check_fails 'an unprivileged user cannot command it' 'Permission denied' \
	as_nobody --run-dir $AGENTS/0 set enabled 0

check 'root reaches the module through sysfs and netlink' \
	grep -Ez 'enabled.*command 1.*events' <(sh -c "$TRY_MODULE" h3)
check_eq 'an unprivileged user does not' 'done' "$(nobody sh -c "$TRY_MODULE" h0)"
check_eq "as root of a namespace, it only hears that namespace's events" $'events\ndone' \
	"$(nobody unshare -Urnm sh -c \
		"ip link add own type veth && mount -t sysfs sysfs /sys && $TRY_MODULE" own)"

agents_hosts_file 0 2 1 3 >"$HOSTS"
check 'a peer without an agent: planned, with no guarantee' holds \
	"[., inputs] | all(.guarantee == false and .without_agent == [\"$(fabric_addr 3)\"])" \
	agents_run -j job add j --hosts "$HOSTS" --pattern ring
agent_start 3 --actuator label && agent_run 3 job add j --hosts "$HOSTS" --pattern ring >/dev/null
check 'its agent is found when it comes' wait_for 60 agent_prints 0 '"guarantee": true' job show j

plan=$(agent_run 0 flow show)
printf '%s\n' "$(fabric_addr 0) $(fabric_addr 2)" "$(fabric_addr 0) $(fabric_addr 2) lots" >"$TEST_TMP/bad"
refuses 'a malformed file' 'bad:2: ' job add j --flows "$TEST_TMP/bad"
refuses 'a missing file' 'No such file' job add j --hosts "$TEST_TMP/none" --pattern ring
refuses 'an unknown pattern' 'pattern' job add j --hosts "$HOSTS" --pattern spiral
refuses 'no QPs' '--qps' job add j --hosts "$HOSTS" --pattern ring --qps 0
refuses 'a name that is a path' 'bad job name' job add ../j --hosts "$HOSTS" --pattern ring
refuses 'a job of other hosts' 'no host of the job' job add j --hosts <(agents_hosts_file 1 2) --pattern ring
refuses 'host numbers' 'RoCE address' job add j --hosts <(seq 0 3) --pattern ring
refuses 'an unknown job' "no job 'k'" job del k
refuses 'a port that no label gives' '49152' path pin "$(fabric_addr 2)" 1000
refuses 'an unknown tunable' 'speed' set speed 1
refuses 'a device of another agent' 'does not serve' get --dev h1
check_eq 'none of that touched the plan' "$plan" "$(agent_run 0 flow show)"

check 'another version is told so' holds '.version == 1 and .error' asks '{"version": 2, "job": 1}'
check 'a job that it lacks is refused' holds '.result == false' asks '{"version": 1, "job": 1}'
check 'text that is no JSON gets nothing' holds '. == null' asks 'GET / HTTP/1.0'

fabric_blackhole s1.1 h3
agent_run 0 job del j
refuses 'an unreachable peer' "$(fabric_addr 3) is unreachable" job add j --hosts "$HOSTS" --pattern ring
check 'the others are planned' agent_says 0 "any(.peer == \"$(fabric_addr 2)\" and .port)" flow show
refuses 'a peer with no route' 'unreachable' path show 10.0.77.2
fabric_heal
check 'the job recovers with the peer' wait_for 200 agent_prints 0 '"guarantee": true' job show j

agent_stop 0
echo '{"version": 1, "job"' >$AGENTS/0/job.torn.json
check 'a torn file does not keep an agent from starting' agent_start 0 --actuator label
check 'or from its other jobs' agent_says 0 'map(.name) == ["j"]' job show
check 'the agents end cleanly' agents_stop
