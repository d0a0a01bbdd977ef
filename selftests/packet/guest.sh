# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# For tests of the packet actuator on Soft-RoCE. Data goes from h0 to h1. One way there is longer,
# so that a careless move to the other lets packets overtake.
#
#	            .-- delay --- s2.0 --.        port $SLOW
#	h0 --- s1.0                        s1.1 --- h1
#	            '------------ s2.1 --'        port $FAST

# shellcheck source=selftests/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/../lib.sh"
# shellcheck source=selftests/tools/actuator.sh
source "$ROCEMP_ROOT/selftests/tools/actuator.sh"

CLEAN='!(out_of_seq_request + duplicate_request + rcvd_seq_err + completer_retry_err)'

# port_via FROM TO SPINE
port_via()
{
	local port hop

	for ((port = 50000; port < 50064; port++)); do
		hop=$(traceroute -nU -p 4791 --sport=$port -q 1 -w 5 -f 2 -m 2 -s "$(fabric_addr "$1")" \
			-i "$(fabric_dev "$1")" "$(fabric_addr "$2")")
		hop=${hop#*$'\n' 2  }
		[[ $(fabric_owner "${hop%% *}") == "$3" ]] && echo $port && return
	done
	return 1
}

# slow_way RATE
slow_way()
{
	tc -n s1.0 qdisc replace dev s2.0-0 root netem delay 40ms rate "$1" limit 10000
}

# two_paths [FABRIC-OPTION]...
# shellcheck disable=SC2034 # for the tests
two_paths()
{
	fabric_create --topology 'leaf-spine(2,1,2)' --icmp-limit off "$@" || exit
	H0=$(fabric_addr 0) H1=$(fabric_addr 1)
	SLOW=$(port_via 0 1 s2.0) && FAST=$(port_via 0 1 s2.1) && modprobe sch_netem &&
		slow_way 1gbit || exit
}

# transfer LOAD-OPTION...: whether every byte arrives, in order, the first time.
transfer()
{
	rocemp-load --flows <(echo "$H0 $H1 256K") "$@" >"$TEST_TMP/load" && loaded "$CLEAN"
}

# loaded ARITHMETIC: tests the counters in the last load's report.
loaded()
{
	local report

	report=$(<"$TEST_TMP/load")
	[[ $report =~ \"counters\":([^\}]*) ]] && echo "${BASH_REMATCH[1]}" &&
		object_is "${BASH_REMATCH[1]}" "$1"
}

# stream_start LOAD-OPTION...: one QP with no gaps, unless the options say otherwise.
stream_start()
{
	rm -f "$TEST_TMP/qps"
	rocemp-load --flows <(echo "$H0 $H1") --duration 3000 --message 16384 --depth 16 \
		--ready "$TEST_TMP/qps" "$@" >"$TEST_TMP/load" &
	stream=$!
	wait_for 60 test -s "$TEST_TMP/qps" || exit
	[[ $(<"$TEST_TMP/qps") =~ src_qpn[^0-9]*([0-9]+).*dst_qpn[^0-9]*([0-9]+) ]] || exit
	QP0=${BASH_REMATCH[1]} QP1=${BASH_REMATCH[2]}
	wait_for 20 flow_is 'packets > 16' >&2 || exit
}

# stream_stop [ARITHMETIC]: by default, whether it ran without disorder or retransmission.
stream_stop()
{
	kill "$stream"
	wait "$stream" && loaded "${1:-$CLEAN}"
}

# flow_is ARITHMETIC, acks_are ARITHMETIC: test the stream's data at h0, and its ACKs at h1.
flow_is()
{
	actuator_has h0 list "peer_qpn == $QP1 && ($1)"
}

acks_are()
{
	actuator_has h1 list "peer_qpn == $QP0 && ($1)"
}

# carries SPINE: whether data is crossing it now.
carries()
{
	local from

	from=$(fabric_bytes s1.0 "$1")
	wait_for 10 carried "$1" $((from + 65536))
}

carried()
{
	(($(fabric_bytes s1.0 "$1") >= $2))
}

# slow_share COMMAND...: runs it, and prints the percentage of its bytes that took the slow way.
slow_share()
{
	local slow fast

	slow=$(fabric_bytes s1.0 s2.0) fast=$(fabric_bytes s1.0 s2.1)
	"$@" >&2 || return
	slow=$(($(fabric_bytes s1.0 s2.0) - slow)) fast=$(($(fabric_bytes s1.0 s2.1) - fast))
	echo $(((100 * slow + (slow + fast) / 2) / (slow + fast)))
}

# splits MIN MAX COMMAND...: whether it succeeds, with that percentage on the slow way.
splits()
{
	local share

	share=$(slow_share "${@:3}") && echo "$share% took the slow way" &&
		(($1 <= share && share <= $2))
}

in_order()
{
	(($(fabric_rxe_counter out_of_seq_request) == 0))
}
