# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# RDMA programs, on the fabric's hosts. See Documentation/internals/testbed.md.

# 4.3 s, as in NCCL. The usual 67 ms is less than a loaded round trip on the testbed's links.
TRAFFIC_ACK_TIMEOUT=20
TRAFFIC_PERFTEST_PORT=18515

# shellcheck source=scripts/lib/fabric.sh
source "${BASH_SOURCE[0]%/*}/fabric.sh"

# traffic_gloo ring|halving-doubling BYTES HOST...: prints {"ok": BOOLEAN, "seconds": NUMBER}.
# It runs GLOO_ROUNDS times, GLOO_GAP seconds apart. "seconds" times the last, and "rounds" each.
# TRAFFIC_LAUNCHER may name a command to run it under.
traffic_gloo()
{
	local host nics=()

	for host in "${@:3}"; do
		nics+=("rxe$host:$(fabric_gid "$host")") || return
	done
	${TRAFFIC_LAUNCHER:-} rocemp-gloo -r "${GLOO_ROUNDS:-1}" -g "${GLOO_GAP:-0}" \
		"$1" "$2" "${nics[@]}"
}

# Replaces the calling subshell, so that a signal reaches the program.
traffic_perftest_end()
{
	exec ib_write_bw --ib-dev "rxe$1" --gid-index "$(fabric_gid "$1")" --port $TRAFFIC_PERFTEST_PORT \
		--qp-timeout $TRAFFIC_ACK_TIMEOUT --CPU-freq --report_gbits --output bandwidth \
		--size 16384 --iters 16 "${@:2}"
}

traffic_perftest_listens()
{
	[[ $(ss -Hltn "sport = $TRAFFIC_PERFTEST_PORT") ]]
}

# traffic_write_bw FROM TO [PERFTEST-OPTION...]: prints Mbit/s. The two ends meet over loopback.
traffic_write_bw()
{
	local server gbits

	traffic_perftest_end "$2" "${@:3}" >/dev/null &
	server=$!
	if ! fabric_await traffic_perftest_listens ||
		! gbits=$(traffic_perftest_end "$1" "${@:3}" 127.0.0.1); then
		kill $server
		return 1
	fi
	wait $server && awk '{ print $1 * 1000 }' <<<"$gbits"
}

# traffic_train 'HOST...' [TRAIN-OPTION...]: a training job with that order of ranks. It replaces the
# calling subshell, so that a signal reaches the job. TRAFFIC_LAUNCHER applies here too.
traffic_train()
{
	# shellcheck disable=SC2086 # the launcher is words
	exec ${TRAFFIC_LAUNCHER:-} rocemp-train --order "${1// /,}" --rate "$(fabric_rate)" "${@:2}"
}
