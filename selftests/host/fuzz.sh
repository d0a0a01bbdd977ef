#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Each fuzz target takes its stored inputs, and then a short seeded search. scripts/fuzz goes on.

# shellcheck source=selftests/lib.sh
source "$(dirname "$0")/../lib.sh"

declare -A RUNS=([files]=3000 [frames]=5000 [library]=3000 [messages]=500 [packets]=300 [verify]=3000)

cd "$ROCEMP_ROOT" || exit
check 'the targets build' make -s build/fuzz/quick/{files,frames,library,messages,packets,verify} || exit
for target in files frames library messages packets verify; do
	mkdir "$TEST_TMP/$target"
	TMPDIR=$TEST_TMP check "$target: no finding" "build/fuzz/quick/$target" -seed=1 \
		-runs="${RUNS[$target]}" -max_len=4096 -close_fd_mask=2 -verbosity=0 \
		-artifact_prefix="build/fuzz/$target-" "$TEST_TMP/$target" "selftests/fuzz/inputs/$target"
done
