#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Simulated agents with real sessions, and an etcd that fails in every way.
#
#   16 agents on 4 leaves, job 0 on the even hosts and job 1 on the odd ---> etcd on loopback

# shellcheck source=selftests/lib.sh
source "$(dirname "$0")/../lib.sh"
# shellcheck source=scripts/lib/etcd.sh
source "$ROCEMP_ROOT/scripts/lib/etcd.sh"
cd "$TEST_TMP" || exit

QUICK=(--heartbeat-interval 50 --election-timeout 500)
# Timeouts follow from the lease. With the long one, a slow machine costs no agent its place.
LONG_TTL=3600 SHORT_TTL=2

# agents_open URL [CACERT [CERT KEY]]
agents_open()
{
	rm -f in out && mkfifo in out
	rocemp-cluster "$1" 'leaf-spine(4,4,4)' 2 $LONG_TTL "${@:2}" <in >out 2>>agents.log &
	agents=$!
	exec {to}>in {from}<out
}

# Later jobs of this shell hold the pipe open too.
agents_close()
{
	exec {to}>&- {from}<&-
	kill $agents 2>/dev/null
	wait $agents 2>/dev/null
}

# settle SECONDS COMMAND...: leaves the outcome in $state.
settle()
{
	local commands=("${@:2}" "settle $1") IFS=$'\n'

	# In one write, so that the agents do not run between them.
	cat <<<"${commands[*]}" >&$to
	read -r state <&$from
}

# expect NAME CONDITION
expect()
{
	if jq -en "input | $2" <<<"$state" >/dev/null; then
		pass "$1"
	else
		fail "$1" "$state"
	fi
}

# agreed NAME CONDITION COMMAND...
agreed()
{
	settle 60 "${@:3}"
	expect "$1" ".agreed and .load == 1 and (.leaders | length) == 1 and $2"
}

reports()
{
	settle 0
	jq -en "input | .first | $1" <<<"$state"
}

count_keys()
{
	etcd_list /rocemp/nics/ | jq length
}

# As etcd does when it expires.
revoke_leaders_lease()
{
	etcd_call lease/revoke "$(etcd_call kv/range "{\"key\":\"$(printf /rocemp/leader | base64)\"}" |
		jq '{ID: .kvs[0].lease}')" >/dev/null
}

etcd_get
ETCD_DIR=$TEST_TMP/alone
etcd_start "${QUICK[@]}" || exit
agents_open "$ETCD_URL"
agreed 'agents agree on a plan for one job' '.first.plan.jobs == 1' 'start all' 'add 0'
# Claims reach the leader in any order, so it learns of QPs that have connected before the next job.
agreed 'it connects' '.moves == 0' 'live 0'
agreed 'a second job goes round the first' '.moves == 0 and .first.plan.jobs == 2' 'add 1'
agreed 'a job that goes moves nothing' '.moves == 0 and .first.plan.qps == 8' 'live 1' 'del 0'
agreed 'nor do QPs that become fixed' '.moves == 0 and .first.plan.fixed_qps == 8' 'fix 1'
agreed 'a job that comes already running is moved, and the moves are counted' \
	'.moves > 0 and .first.plan.moves == .moves and .first.plan.fixed_qps == 8' 'add 0' 'live 0'
check_eq 'each NIC has a claim and a plan' 32 "$(count_keys)"

leader=$(jq '.leaders[0].host' <<<"$state")
agreed 'a leader that restarts leads again' ".moves == 0 and .leaders[0].host == $leader" \
	"start $leader"
settle 0 "stop $leader"
revoke_leaders_lease
agreed 'a dead leader is replaced' ".moves == 0 and .leaders[0].host != $leader"
check_eq 'and its records went with its lease' 30 "$(count_keys)"
agreed 'it joins again' '.moves == 0' "start $leader"

claim=$(etcd_list /rocemp/nics/ | jq -r 'keys[0]')
etcd_put /rocemp/nics/10.9.9.1/claim '{"version":' >/dev/null
etcd_put /rocemp/nics/10.9.9.2/claim '{"version":2}' >/dev/null
etcd_put /rocemp/nics/nonsense '' >/dev/null
check 'malformed records are counted' wait_for 30 reports '.plan.skipped_records == 3'
etcd_put "${claim%/claim}/plan" '[]' >/dev/null
etcd_put "$claim" '{}' >/dev/null
etcd_put /rocemp/leader 'nobody' >/dev/null
check 'by every agent' wait_for 30 reports '.counters.skipped_records > 0'
agreed 'and overwritten records are written again' '.moves == 0'

etcd_stop
check 'agents notice that etcd is down' wait_for 30 reports '.error and (.connected | not)'
expect 'and keep their plan' '.load == 1 and .moves == 0'
settle 0 'del 0'
etcd_start "${QUICK[@]}" || exit
agreed 'after a restart they tell what changed meanwhile' '.moves == 0 and .first.plan.jobs == 1' \
	'live 1'

agreed 'all restart, with short leases' '.moves == 0' "ttl $SHORT_TTL" 'start all'
kill -STOP "$ETCD_PID"
check 'they notice an etcd that is silent' wait_for 30 reports '.error | test("timed out|Timeout")'
kill -CONT "$ETCD_PID"
agreed 'and catch up when it answers' '.moves == 0 and .first.plan.jobs == 2' 'add 0'

only_strays_left()
{
	(($(count_keys) == 3))
}

kill -STOP $agents
check "frozen agents' records expire" wait_for 30 only_strays_left
revision=$(etcd_put /other x | jq .header.revision)
etcd_call kv/compaction "{\"revision\":$revision,\"physical\":true}" >/dev/null
kill -CONT $agents
agreed 'they catch up over a compaction' '.moves == 0 and .first.plan.fixed_qps == 8' 'fix 0'

etcd_stop
rm -r "$ETCD_DIR"
etcd_start "${QUICK[@]}" || exit
agreed 'and with an etcd that has lost all' '.moves == 0 and .first.plan.fixed_qps == 0' 'live 0'
agents_close
etcd_stop

# Three members. One that cannot reach the other two must not be believed.
peers=() pids=() urls=()
mapfile -t ports < <(etcd_free_ports 6)
for i in 0 1 2; do
	peers[i]=m$i=http://127.0.0.1:${ports[i + 3]}
done
for i in 0 1 2; do
	ETCD_DIR=$TEST_TMP/m$i ETCD_PORT=${ports[i]}
	etcd_spawn "${QUICK[@]}" --name m$i --initial-cluster "$(IFS=, && echo "${peers[*]}")" \
		--{listen,initial-advertise}-peer-urls="${peers[i]#*=}"
	pids[i]=$ETCD_PID urls[i]=$ETCD_URL
done
etcd_await || exit
agents_open "${urls[0]}/, ${urls[1]},${urls[2]}"
agreed 'agents share three members' true "ttl $SHORT_TTL" 'start all' 'add 0' 'live 0'
kill -STOP "${pids[@]:1}"
check 'they notice a partition' wait_for 30 reports '.error'
kill -CONT "${pids[@]:1}"
kill -STOP "${pids[0]}"
agreed 'and leave a member that is cut off' '.moves == 0 and .first.plan.jobs == 2' 'add 1'
agents_close
for ETCD_PID in "${pids[@]}"; do
	etcd_stop
done

# certify NAME [OPENSSL-OPTION...]
certify()
{
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj "/CN=$1" \
		-keyout "$1.key" -out "$1.pem" "${@:2}" 2>/dev/null
}

# refused NAME REGEX [CACERT [CERT KEY]]
refused()
{
	agents_open "$ETCD_URL" "${@:3}"
	settle 0 'start 0'
	check "$1" wait_for 30 reports "(.connected | not) and (.error | test(\"$2\"))"
	agents_close
}

certify ca
certify server -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1
certify client -CA ca.pem -CAkey ca.key
certify stranger
ETCD_DIR=$TEST_TMP/tls ETCD_PORT=
etcd_start "${QUICK[@]}" --cert-file server.pem --key-file server.key --client-cert-auth \
	--trusted-ca-file ca.pem || exit
agents_open "$ETCD_URL" ca.pem client.pem client.key
agreed 'agents with a client certificate agree over TLS' true 'start all' 'add 0' 'add 1'
agents_close
refused 'one without is refused' "^$ETCD_URL: " ca.pem
refused 'an etcd of another authority is refused' certificate stranger.pem client.pem client.key

etcd_stop
ETCD_DIR=$TEST_TMP/plain
etcd_start "${QUICK[@]}" --enable-grpc-gateway=false || exit
refused 'an etcd with no gateway has its setting named' enable-grpc-gateway
etcd_stop

# It stands in for etcd 3.6, which has no field "error".
spawn /usr/bin/python3 -S -c '
import socket, sys
server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
while True:
    with server.accept()[0] as client:
        client.recv(4096)
        client.sendall(b"""HTTP/1.0 429 \r\n\r\n{"code":8,"message":"database space exceeded"}""")
        client.shutdown(socket.SHUT_WR)
        client.recv(4096)' "$ETCD_PORT"
refused 'one whose quota is full is quoted' 'database space exceeded'

start_one()
{
	echo 'start 0' | rocemp-cluster "$1" 'leaf-spine(2,2,2)' 1 $LONG_TTL "${@:2}"
}

check_fails 'a URL needs its scheme' "bad etcd URL '127" start_one "${ETCD_URL#*//}"
check_fails 'certificates need TLS' 'use https://' start_one "$ETCD_URL" ca.pem
check_fails 'a missing file is named' 'cannot read absent.pem' start_one "${ETCD_URL/http:/https:}" absent.pem
