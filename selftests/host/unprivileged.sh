#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Another user changes nothing through the agent's directory or pinned BPF objects, even if root is
# careless with its umask and that directory. guest/agent_errors.sh tries netlink and sysfs.
# shellcheck disable=SC2317 # the helpers run through check

# shellcheck source=selftests/packet/lib.sh
source "$(dirname "$0")/../packet/lib.sh"

RUN=$TEST_TMP/run PINS=bpf PEER=192.0.2.2
REFUSED='Permission denied|not permitted|as root'

agent()
{
	rocemp --run-dir "$RUN" "$@"
}

nobody()
{
	setpriv --reuid 65534 --regid 65534 --clear-groups "$@"
}

start()
{
	spawn rocemp --run-dir "$RUN" agent --dev near 2>>"$TEST_TMP/log"
	pid=$!
	wait_for 20 agent status >/dev/null || exit
}

state()
{
	agent get && agent flow show && agent job show && cat "$RUN/pins.json" &&
		bpftool map dump pinned "$PINS/maps/rocemp_rules" | jq -c 'map(.value.ports[0])'
}

nobody true 2>/dev/null || skip_all 'there is no other user'
umask 0
# libbpf would change the dot in a full path to the pins.
cd "$TEST_TMP" && chmod 755 . || exit
# The other user may have no way into the checkout.
cp "$ROCEMP_ROOT/build/rocemp" "$TEST_TMP"
PATH=$TEST_TMP:$PATH
mkdir "$PINS" && mkdir -m 1777 "$RUN" && mount -t bpf bpf "$PINS" || exit
defer umount "$PINS"
mkdir -m 755 "$PINS"/{maps,progs}
ip address add 192.0.2.1/24 dev near
bpftool prog loadall "$ROCEMP_ROOT/build/bpf/packet.bpf.o" "$PINS/progs" pinmaps "$PINS/maps" &&
	tc qdisc add dev near clsact &&
	tc filter add dev near egress bpf direct-action pinned "$PINS/progs/rocemp_egress" || exit

echo precious >"$TEST_TMP/victim" && chmod 600 "$TEST_TMP/victim"
nobody ln -s "$TEST_TMP/victim" "$RUN/pins.json.new"
nobody mkfifo "$RUN/job.fifo.json"
echo '{"version": 1, "job": {"name": "planted", "scheme": "ecmp", "hosts": ["192.0.2.1"]}}' |
	nobody tee "$RUN/job.planted.json" >/dev/null
chmod 644 "$RUN/job.planted.json"
start
check_eq "another user's job file is ignored" '[]' "$(agent -j job show)"
check 'a pin is stored' agent path pin $PEER 50000
check_eq 'but not through a link' precious "$(<"$TEST_TMP/victim")"

before=$(state) || exit
for command in 'set enabled 0' "path pin $PEER 50001" "path unpin $PEER" 'job del j' status \
	'off --dev near'; do
	# shellcheck disable=SC2086 # the command is words
	check_fails "rocemp $command" "$REFUSED" nobody rocemp --run-dir "$RUN" $command
done
check_fails 'writing the stored pins' "$REFUSED" nobody truncate -s 0 "$RUN/pins.json"
check_fails 'removing the socket' "$REFUSED" nobody rm -f "$RUN/control"
opened=''
for pin in "$PINS"/{maps,progs}/*; do
	kind=map
	[[ $pin == */maps/* ]] || kind=prog
	bpftool $kind show pinned "$pin" >/dev/null || opened+=" (missing) $pin"
	! nobody bpftool $kind show pinned "$pin" &>/dev/null || opened+=" $pin"
done
check_silent 'no pinned map or program opens' echo "$opened"
id=$(bpftool -j map show pinned "$PINS/maps/rocemp_rules" | jq .id)
check 'nor does a map by its number' grep -E "$REFUSED" <(nobody bpftool map dump id "$id" 2>&1)
check_fails 'unpinning' "$REFUSED" nobody rm -f "$PINS/maps/rocemp_rules"
check_eq 'nothing has changed' "$before" "$(state)"
wire_start
check_eq 'and the pin still steers' 50000 "$(wire out $PEER 1 only 1)"

kill $pid && wait $pid
chown 0 "$RUN/job.planted.json"
start
check_eq "the same job file counts once it is root's" planted "$(agent -j job show | jq -r '.[].name')"
