#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# scripts/check-layers passes a small tree that keeps the layers, and names each kind of breach.
# shellcheck source=selftests/lib.sh
source "$(dirname "$0")/../lib.sh"

tree=$TEST_TMP/tree
mkdir -p "$tree"
(cd "$ROCEMP_ROOT" && cp -r --parents Makefile packaging/rules.mk kmod/version.h scripts "$tree")
cd "$tree" || exit

# write FILE LINE...
write()
{
	mkdir -p "userspace/${1%/*}"
	printf '%s\n' "${@:2}" >"userspace/$1"
}

# defines NAME EXPRESSION: a C function.
defines()
{
	echo "long $1(void); long $1(void) { return (long)($2); }"
}

# breach NAME MESSAGE FILE LINE...: the tree is refused while it has that file.
breach()
{
	local output

	write "${@:3}"
	output=$(scripts/check-layers 2>&1)
	check "$1" grep -qE "^1:.*$2" <<<"$?:${output//$'\n'/ }"
	rm -f "userspace/$3" "build/obj/userspace/${3%.c}.o"
}

for folder in base model decide formats engine/{state,paths,steer} linux actuators/label cli sim; do
	write "$folder/own.h" 'struct own;'
done
write engine/actuator.h 'struct actuator_ops {' '	int (*apply)(void);' '};'
write formats/file.c '#include <stdio.h>' '#include "decide/own.h"' "$(defines file_read 'getchar()')"
write decide/pure.c '#include "model/own.h"' "$(defines decide 1)"
write engine/paths/json.c '#include <jansson.h>' '#include "engine/state/own.h"' \
	'const char *const names[] = { "a" };' "$(defines paths 'json_array()')"
write engine/wires.c '#include "engine/paths/own.h"' '#include "engine/steer/own.h"'
applies=('#include "engine/actuator.h"' 'int f(const struct actuator_ops *ops);'
	'int f(const struct actuator_ops *ops) { return ops->apply(); }')
write engine/steer/apply.c "${applies[@]}"
write actuators/label/other.h '#include "actuators/packet/own.h"'
check_silent 'a tree that keeps the layers passes' scripts/check-layers

breach 'a room above' 'model may not use decide/own.h' model/x.h '#include "decide/own.h"'
breach 'a relative include' 'model may not use decide/own.h' model/x.h '#include "../decide/own.h"'
breach 'an include in angles' 'engine/paths may not use linux/own.h' engine/paths/x.h '#include <linux/own.h>'
breach 'another feature' 'engine/steer may not use engine/paths/own.h' engine/steer/x.h \
	'#include "engine/paths/own.h"'
breach 'another feature, with no header' 'engine/steer may not use engine/paths/json.c, for paths' \
	engine/steer/x.c 'long paths(void);' "$(defines x 'paths()')"
breach 'formats take only the types of decide' 'formats may not use decide/pure.c' formats/x.c \
	'long decide(void);' "$(defines x 'decide()')"
breach 'linux chooses no path' 'linux may not use decide/own.h' linux/x.h '#include "decide/own.h"'
breach 'nothing uses the simulator' 'cli may not use sim/own.h' cli/x.h '#include "sim/own.h"'
breach 'a folder that is no room' 'attic may not use base/own.h' attic/x.h '#include "base/own.h"'
breach 'a circle' 'in a circle:( actuators/(label|packet)){2}' actuators/packet/own.h \
	'#include "actuators/label/own.h"'
breach 'a system call' 'engine/paths/x.c: may not call getpid' engine/paths/x.c '#include <unistd.h>' \
	"$(defines x 'getpid()')"
breach 'a clock' 'model/x.c: may not call time' model/x.c '#include <time.h>' "$(defines x 'time(0)')"
breach 'unseeded chance' 'decide/x.c: may not call arc4random' decide/x.c '#include <stdlib.h>' \
	"$(defines x 'arc4random()')"
breach 'JSON in a pure room' 'decide/x.c: may not call json_array' decide/x.c '#include <jansson.h>' \
	"$(defines x 'json_array()')"
breach 'I/O through another room' 'engine/x.c: may not call getc.*, as formats/file.c does' engine/x.c \
	'long file_read(void);' "$(defines x 'file_read()')"
breach 'a global' 'engine/state/x.c: count is a writable global' engine/state/x.c 'int count = 1;'
breach 'a static' 'engine/x.c: count is a writable global' engine/x.c 'static int count;' \
	"$(defines x '++count')"
breach 'an actuator outside steer' "engine/paths/x.c:3: only engine/steer may call an actuator's apply" \
	engine/paths/x.c "${applies[@]}"
