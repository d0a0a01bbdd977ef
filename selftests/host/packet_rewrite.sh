#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Frames go out through the real egress program, and are compared byte for byte with a reference.
# The kernel puts a frame of more than a page, headers and all, into a non-linear buffer.

# shellcheck source=selftests/packet/lib.sh
source "$(dirname "$0")/../packet/lib.sh"

reference()
{
	"${PYTHON[@]}" "$ROCEMP_ROOT/selftests/packet/reference.py" near "$1" >"$TEST_TMP/frames"
}

ports=$(seq -s, 49152 259 65535)
actuator_start packet near
actuator_do near apply "192.0.2.2=$ports" "2001:db8::2=$ports"

check 'every RC opcode and length gets the right ICRC and checksum, and keeps all else' \
	reference rewritten
note "$(<"$TEST_TMP/frames") frames"
check 'each counts as steered' actuator_is near counters \
	".steered == $(<"$TEST_TMP/frames") + 256 and add == .steered"

check 'truncated, fragmented, malformed and foreign frames are untouched' reference untouched
check 'each counts under its reason' actuator_is near counters \
	"[.not_roce, .not_rc, .fragment, .malformed] | min > 0 and add == $(<"$TEST_TMP/frames")"
