#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# With no key, an agent serves root on the hosts of its jobs and along its QPs, and nobody else.
# B's namespace has the other callers' addresses too. guest/agent_steer.sh follows a chain of QPs.
# shellcheck disable=SC2317 # the helpers run through check

# shellcheck source=selftests/doctor/lib.sh
source "$(dirname "$0")/../doctor/lib.sh"

STRANGER=10.0.1.3 LINK=10.0.1.4 MEMBER=10.0.1.5
CALLER=("${PYTHON[@]}" -S "$ROCEMP_ROOT/selftests/key/caller.py")
TRAFFIC='"traffic": true'

# asks SELF root|user FIELDS: prints the result that A's agent gives, its error, or null.
asks()
{
	at b "${CALLER[@]}" "$1" $A "$2" "{\"version\": 1, $3}" | jq -c '.error // .result'
}

# told SELF root|user
told()
{
	[[ $(asks "$1" "$2" "$TRAFFIC") == *'"peers"'* ]]
}

# dropped NAME SELF root|user FIELDS
dropped()
{
	check_eq "$1" null "$(at b "${CALLER[@]}" "$2" $A "$3" "{\"version\": 1, $4}")"
}

# trickles FILE SELF root|user COUNT: in the background.
trickles()
{
	nsenter --net=/run/netns/b "${CALLER[@]}" "$2" $A "$3" "$4" >"$TEST_TMP/$1" &
	wait_for 20 test -s "$TEST_TMP/$1"
}

probes()
{
	agent -j status | jq '.devices[0].counters.trace_probes'
}

probes_exceed()
{
	(($(probes) > $1))
}

# Known paths are checked now and then.
tracer_rests()
{
	local before

	before=$(probes) && sleep 1 && ! probes_exceed $((before + 20))
}

guaranteed()
{
	prints '"guarantee": true' "$1" -j job show j
}

user_binds()
{
	setpriv --reuid 65534 --regid 65534 --clear-groups "${PYTHON[@]}" -S -c '
import socket, sys
sock = socket.socket()
for option in socket.SO_REUSEADDR, socket.SO_REUSEPORT:
    sock.setsockopt(socket.SOL_SOCKET, option, 1)
sock.bind((sys.argv[1], int(sys.argv[2])))' $A "$1"
}

sends_roce()
{
	"${PYTHON[@]}" -S -c '
import socket, sys
sock = socket.socket(type=socket.SOCK_DGRAM)
sock.bind(("", 50000))
sock.sendto(bytes.fromhex("0440ffff0000001100000001") + bytes(68), (sys.argv[1], 4791))' "$1"
}

small_fabric || skip_all 'the kernel cannot route over several paths'
for address in $STRANGER $LINK $MEMBER; do
	at b ip address add "$address/24" dev eth0
done
ip link set lo up
# As in many containers.
sysctl -qw net.ipv4.ip_unprivileged_port_start=0
start_agents || exit
# These never answer, so each takes long to give up.
at l0 ip route add blackhole 10.0.9.0/24
nowhere=$(seq -f 10.0.9.%g 200)
many="\"job\": 1, \"nics\": $(jq -Rnc '[inputs]' <<<"$nowhere")"

dropped 'a user on another host names 200 addresses' $STRANGER user "$many"
dropped 'so does root there' $STRANGER root "$many"
dropped 'a stranger asks for traffic' $STRANGER root "$TRAFFIC"
dropped 'and for rails' $STRANGER root '"rails": "j"'
dropped 'and vouches for itself' $STRANGER root "\"vouch\": \"$STRANGER\""
check_eq 'a user of its own host is dropped too' null \
	"$("${CALLER[@]}" $A $A user "{\"version\": 1, $TRAFFIC}")"
check_eq 'nothing was traced' 0 "$(probes)"
if setpriv --reuid 65534 true 2>/dev/null; then
	check 'the sysctl gives users the low ports' user_binds 955
	check_fails "but not the agent's" 'in use' user_binds 960
else
	skip "users cannot take the agent's ports" 'there is no other user'
fi

agent job add m --scheme ecmp --hosts <(printf '%s\n' $A $MEMBER) >/dev/null
check "root on a job's host is told" told $MEMBER root
dropped 'a user there is not' $MEMBER user "$TRAFFIC"
check_eq 'it is told nothing of another job, and has nothing traced' 'false 0' \
	"$(asks $MEMBER root "$many") $(probes)"
check_eq "nor is it told of another job's rails" false "$(asks $MEMBER root '"rails": "j"')"
check 'with no QP, it vouches for nobody' prints 'no QP' asks $MEMBER root "\"vouch\": \"$STRANGER\""
check 'and has nobody called' prints 'no QP' asks $MEMBER root "\"introduce\": \"$B\""

trickles strangers $STRANGER user 64
trickles member $MEMBER root 31
member=$!
check 'a stranger keeps no connection' wait_for 5 grep -qx 0 "$TEST_TMP/strangers"
check 'a host that has the job first does without the other' \
	prints 'does not have the job' add_job agent_b
check 'the second host gets the guarantee, beside those connections' \
	prints 'in-force .* yes' add_job agent
check 'and then the first' wait_for 10 guaranteed agent_b

before=$(probes)
agent job add wrong --pattern all-to-all --hosts <(echo $A && echo "$nowhere") &>/dev/null &
wait_for 20 probes_exceed "$before" && agent job del wrong
check 'a wrong job that was deleted does not hold up the next' prints 'in-force' \
	timeout 20 rocemp --run-dir "$TEST_TMP/a" job add k --hosts <(printf '%s\n' $A $MEMBER) --pattern ring
check 'and its traces have ended' tracer_rests

dropped 'a host with no QP is a stranger' $LINK root "$TRAFFIC"
sends_roce $LINK
check 'the peer of a QP is told' wait_for 10 told $LINK root
check_eq 'but not about jobs' false "$(asks $LINK root "$many")"
check_eq 'it may vouch for another host' true "$(asks $LINK root "\"vouch\": \"$STRANGER\"")"
check 'which is then told' told $STRANGER root
dropped 'but not its users' $STRANGER user "$TRAFFIC"
check 'collision names a host that refuses it' prints "$B is left out: it shares no job" \
	eval "agent_b job del j && agent collision show $B"

check 'bytes that trickle in do not keep a connection open' wait_for 20 grep -qx 0 "$TEST_TMP/member"
check_eq 'though it was open at first' 31 "$(head -n 1 "$TEST_TMP/member")"
wait $member
