#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# scripts/testbed, seen from outside: it refuses bad input, and only a sound run passes.
# shellcheck source=selftests/lib.sh
source "$(dirname "$0")/../lib.sh"

testbed()
{
	"$ROCEMP_ROOT/scripts/testbed" --no-module "$@"
}

refuses()
{
	check_fails "refuses ${*:2}" "$1" testbed "${@:2}" -- true
}

# addresses OPTION...: of the links between switches, sorted by cable.
addresses()
{
	rm -rf "$TEST_TMP/fabric"
	fabric_parse --topology 'leaf-spine(4,4,4)' "$@" && fabric_generate "$TEST_TMP/fabric" &&
		grep -o '^172[^ ]*' "$TEST_TMP/fabric/addresses"
}

pairs()
{
	addresses "$@" | awk -F. 'seen[$3, int($4 / 2)]++ { n++ } END { print NR, n + 0 }'
}

refuses 'choose one of' --kernel 5.4
refuses 'whole seconds' --timeout soon
refuses "'--colour' is unknown" --topology 'k-ary(2,2)' --colour red
refuses 'give 4 or 6' --topology 'k-ary(2,2)' --family 5
refuses 'above 0' --topology 'k-ary(2,2)' --rate 0
refuses 'give a tree' --rate 5
refuses 'needs --crc' --topology 'k-ary(2,2)' --crc-fields ttl
refuses 'leave out --bond' --topology 'k-ary(2,2)' --vxlan routed --vlan 7
refuses 'column' --topology 'k-ary(2'
refuses 'at most 256 hosts' --topology 'k-ary(32,2)'
refuses 'several cables' --topology 'xgft(1;2;2)'

check_eq 'ordered addresses form /31 pairs' '32 16' "$(pairs)"
check_eq 'random ones form none' '32 0' "$(pairs --addresses random)"
random=$(addresses --addresses random)
check_eq 'a seed repeats them' "$random" "$(addresses --addresses random)"
check 'another changes them' differ "$random" "$(addresses --addresses random --seed 2)"

cd "$TEST_TMP" || exit
# shellcheck disable=SC2016 # for the guest
testbed --kernel 6.1 --out "it's, out" -- sh -c 'echo "$1"; echo err >&2; sleep 1000000 &
	ls /sys/class/net >"$TESTBED_OUT/kept"; touch lost; exit 7' sh 'a "b" $c' >stdout 2>stderr
check_eq "returns the command's status" 7 $?
# shellcheck disable=SC2016
check_eq 'passes arguments, and both streams' 'a "b" $c err' "$(<stdout) $(tail -n 1 stderr)"
check_eq 'keeps the output directory; the guest has no network' lo "$(<"it's, out/kept")"
check "leaves the host's files alone" test ! -e lost

check_fails 'a kernel warning fails the run' 'reported the fault' \
	testbed --kernel 6.1 <<<'echo "<4>WARNING: CPU: 0 PID: 1 at a test" >/dev/kmsg'
mkdir broken
printf '#!/bin/sh\n' >broken/qemu-system-x86_64
chmod +x broken/*
PATH=$PWD/broken:$PATH check_fails 'so does a guest that says nothing' 'stopped before' \
	testbed -- true
testbed --timeout 1 -- sleep infinity 2>/dev/null
check_eq 'and a timeout' 124 $?
