#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# In a root of Debian 13: the demo installs what it lacks, builds with no warning, and runs. So do
# the tests that depend on the release's etcd, promtool and libbpf. The main job then runs on the
# newest kernel of its backports.

# shellcheck source=selftests/lib.sh
source "$(dirname "$0")/../lib.sh"
# shellcheck source=scripts/lib/portable.sh
source "$ROCEMP_ROOT/scripts/lib/portable.sh"

((!EUID)) || skip_all 'a root of Debian needs root'
debian_root_get 13
debian_copy_source || exit

check 'scripts/demo runs' debian_run '/src/scripts/demo &>/demo.log || ! cat /demo.log' || exit
note "$(tail -n 6 "$DEBIAN_ROOT/demo.log")"
check 'without a warning' lacks 'warning:' cat "$DEBIAN_ROOT/demo.log" \
	"$DEBIAN_ROOT/src/build/kmod-6.12/log"
check 'and its ring reaches line rate' grep -E 'iteration 6 +0\.9[5-9]' "$DEBIAN_ROOT/demo.log"
check 'scripts/test passes, with none skipped' debian_run 'set -o pipefail; cd /src
	scripts/test host/{cluster,operate,packet_attach,reflector} | tee /test.log
	tail -n 1 /test.log | grep " 0 skipped$"'

check_main_job newest
