#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# What "rocemp run" sets up, and what the library takes from libibverbs.

# shellcheck source=selftests/lib.sh
source "$(dirname "$0")/../lib.sh"

LIBRARY=$(realpath "$ROCEMP_ROOT/build/librocemp-verbs.so")

unset NCCL_IBVERBS_LIB LD_PRELOAD
cd "$TEST_TMP" || exit

# Posting and polling are inline calls through the provider's table, which the library never sees.
check_eq 'it stands before five functions only' \
	'ibv_close_device ibv_destroy_qp ibv_modify_qp ibv_query_ece ibv_query_qp' \
	"$(nm -D --defined-only "$LIBRARY" | awk '$2 == "T" { sub(/@@IBVERBS_1.10?$/, "", $3); print $3 }' | xargs)"
check_eq 'and needs no other library' 'libibverbs.so.1 libc.so.6' \
	"$(objdump -p "$LIBRARY" | awk '$1 == "NEEDED" { print $2 }' | xargs)"
check "all of NCCL's symbols are found through it" rocemp run -- rocemp-load-dl --help

check_eq 'without a command, it prints the environment' "$LIBRARY /a:$(pwd -P)/b 70" \
	"$(rocemp -j --run-dir /a:b run --wait-ms 70 |
		jq -r '"\(.NCCL_IBVERBS_LIB) \(.ROCEMP_RUN_DIR) \(.ROCEMP_VERBS_WAIT_MS)"')"
odd="/a b/it's \$(x)"
check_eq 'which a shell reads back as it is' "$odd" \
	"$(eval "$(rocemp --run-dir "$odd" run)" && echo "$ROCEMP_RUN_DIR")"
check_eq "the command's words and status are its own" $'--help\na b\n7' \
	"$(rocemp run -- sh -c 'printf "%s\n" "$@"; exit 7' sh --help 'a b'; echo $?)"
check_eq 'a missing command gives 127' 127 "$(rocemp run -- ./none 2>/dev/null; echo $?)"
check 'what was preloaded stays first' \
	grep -q '^libm.so.6:.*librocemp-verbs.so$' <(LD_PRELOAD=libm.so.6 rocemp run printenv LD_PRELOAD)
check_eq "a user's NCCL_IBVERBS_LIB stays, with a warning" '2' \
	"$(NCCL_IBVERBS_LIB=/x rocemp run printenv NCCL_IBVERBS_LIB 2>&1 | grep -c '^/x$\|not be steered')"
check_fails 'a bad wait is refused' 'wait-ms.*60000' rocemp run --wait-ms 60001 true
check_fails 'so is an empty directory' 'check --run-dir' rocemp --run-dir /a: run true

mkdir -p 'a b'/{bin,lib/rocemp}
cp "$ROCEMP_ROOT/build/rocemp" 'a b/bin'
check_fails 'a missing library is named' 'no librocemp-verbs.so' 'a b/bin/rocemp' run true
cp "$LIBRARY" 'a b/lib/rocemp'
check 'an installed one is loaded, from a path with a space' \
	'a b/bin/rocemp' run grep -q 'a b/lib/rocemp/librocemp-verbs.so' /proc/self/maps
