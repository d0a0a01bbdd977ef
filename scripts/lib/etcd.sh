# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# An etcd on loopback, for tests and benchmarks. Needs common.sh.

# shellcheck source=scripts/lib/unpack.sh
source "${BASH_SOURCE[0]%/*}/unpack.sh"

ETCD_HOME=$CACHE/etcd
[[ ! -d /run/testbed ]] || ETCD_HOME=${KERNEL_HOME%/*}/etcd
ETCD_READY_SECONDS=30
# What curl needs to reach it, such as certificates.
ETCD_CURL=()

etcd_get()
{
	unpack_package etcd-server "$ETCD_HOME"
}

# etcd_call PATH JSON: prints the reply.
etcd_call()
{
	curl -sSf --noproxy '*' --max-time 10 "${ETCD_CURL[@]}" "$ETCD_URL/v3/$1" -d "$2"
}

# etcd_put KEY VALUE
etcd_put()
{
	etcd_call kv/put "$(jq -n --arg key "$1" --arg value "$2" '$ARGS.named | map_values(@base64)')"
}

# etcd_list PREFIX/: prints an object of keys and values.
etcd_list()
{
	etcd_call kv/range "$(jq -n --arg key "$1" --arg range_end "${1%/}0" \
		'$ARGS.named | map_values(@base64)')" |
		jq '[.kvs[]? | {key, value} | map_values(@base64d)] | from_entries'
}

etcd_await()
{
	local deadline=$((SECONDS + ETCD_READY_SECONDS))

	until grep -q 'ready to serve client requests' "$ETCD_DIR/log"; do
		if ((SECONDS > deadline)) || ! kill -0 "$ETCD_PID" 2>/dev/null; then
			echo "etcd did not become ready; its log ends:" >&2
			tail -n 5 "$ETCD_DIR/log" >&2
			return 1
		fi
		sleep 0.1
	done
}

# etcd_free_ports COUNT: prints different ports that nothing uses, below the ephemeral ones.
etcd_free_ports()
{
	shuf -i 10000-29999 -n 100 | grep -vxFf <(ss -Htan | awk '{ sub(/.*:/, "", $4); print $4 }') |
		sed -n "1,$1p"
}

# etcd_spawn [ETCD-OPTION...]: sets ETCD_URL and ETCD_PID. Its data is in $ETCD_DIR (/run/etcd), and
# is there again after etcd_stop. With --cert-file, it speaks TLS.
etcd_spawn()
{
	local scheme=http program=$ETCD_HOME/usr/bin/etcd

	: "${ETCD_DIR:=/run/etcd}" "${ETCD_PORT:=$(etcd_free_ports 1)}"
	[[ -x $program ]] || { say "there is no $program; scripts/test fetches it" && return 1; }
	mkdir -p "$ETCD_DIR" && : >"$ETCD_DIR/log" || return
	# A guest's clock races while it waits for the machine's files.
	if [[ -d /run/testbed ]]; then
		cp -n "$program" /run/etcd-server && program=/run/etcd-server
	fi
	[[ " $* " != *' --cert-file'* ]] || scheme=https
	ETCD_URL=$scheme://127.0.0.1:$ETCD_PORT
	"$program" --data-dir "$ETCD_DIR/data" --listen-peer-urls http://127.0.0.1:0 \
		--listen-client-urls "$ETCD_URL" --advertise-client-urls "$ETCD_URL" \
		"$@" &>>"$ETCD_DIR/log" &
	ETCD_PID=$!
}

# etcd_start [ETCD-OPTION...]: returns once it serves.
# shellcheck disable=SC2120 # most callers have no options
etcd_start()
{
	etcd_spawn "$@" && etcd_await
}

etcd_stop()
{
	kill -KILL "$ETCD_PID"
	wait "$ETCD_PID" 2>/dev/null || true
}
