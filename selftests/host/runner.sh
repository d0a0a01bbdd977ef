#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# The test runner and selftests/lib.sh report every way in which a test can fail.
# shellcheck source=selftests/lib.sh
source "$(dirname "$0")/../lib.sh"

tree=$TEST_TMP/tree
mkdir -p "$tree"/selftests/{host,guest}
cp -r "$ROCEMP_ROOT/scripts" "$tree"
cp "$ROCEMP_ROOT"/selftests/{lib.sh,run_tests,tap.awk} "$tree/selftests"

# write KIND/NAME LINE...
write()
{
	printf '%s\n' '#!/bin/bash' "${@:2}" >"$tree/selftests/$1.sh"
	chmod +x "$tree/selftests/$1.sh"
}

# counts NAME 'PASSED FAILED SKIPPED' LINE...: runs the lines as a test.
counts()
{
	local passed failed skipped output status

	read -r passed failed skipped <<<"$2"
	write host/case "${@:3}"
	output=$("$tree/selftests/run_tests" case)
	status=$?
	check_eq "$1" "$passed passed, $failed failed, $skipped skipped: $((failed > 0))" \
		"${output##*$'\n'}: $status"
}

lib='source selftests/lib.sh'
counts 'each kind of result' '1 1 1' "$lib" 'check a true' 'check b false' 'skip c why'
counts 'values that differ' '1 1 0' "$lib" 'check_eq a 1 1' 'check_eq b "*" 1'
counts 'no output proves nothing' '0 6 0' "$lib" 'check_eq a "" ""' 'check_silent b false' \
	'check c lacks x true' 'check d differ x ""' 'check e jq -en "[] | all(true)"' \
	'check f jq -en "{} | all(.[]; true)"'
counts 'output that should not be there' '3 3 0' "$lib" 'check_silent a true' 'check_silent b echo x' \
	'check c lacks x echo y' 'check d lacks x echo x' 'check e jq -en "[1, 2] | all(. > 0)"' \
	'check f jq -en "[1, 2] | all(. > 1)"'
counts 'a refusal needs its status and its reason' '1 3 0' "$lib" \
	'check_fails a why sh -c "echo why >&2; exit 1"' 'check_fails b why sh -c "echo why >&2"' \
	'check_fails c why false' 'check_fails d why sh -c "echo why >&2; exit 139"'
counts 'a name is no directive' '0 1 0' "$lib" 'check "a # SKIP" false'
counts 'a whole test skips' '0 0 1' "$lib" 'skip_all why'
counts 'an early exit' '1 1 0' "$lib" 'check a true' 'exit 3'
counts 'a test that checks nothing' '0 1 0' "$lib"
counts 'a killed test' '1 1 0' 'echo 1..1; echo ok 1' 'kill -KILL $$'
counts 'a short plan' '1 1 0' 'echo 1..2; echo ok 1'
counts 'silence' '0 1 0' true

counts 'waiting, and cleaning up' '1 0 0' "$lib" "cd '$TEST_TMP'" \
	'defer touch "a b"' 'spawn sleep 100' 'echo $! >pid' \
	'spawn sh -c "sleep 0.1; touch ready"' 'check a wait_for 20 test -e ready'
check 'deferred commands run' test -e "$TEST_TMP/a b"
check 'background jobs end' test ! -d "/proc/$(<"$TEST_TMP/pid")"

write guest/one
write guest/both '# kernels: 6.12 6.1'
check_eq 'a marker adds kernels' 'guest/both@6.12 guest/both@6.1 guest/one@6.12' \
	"$("$tree/selftests/run_tests" --list guest | xargs)"
check_eq '--kernel overrides it' guest/one@6.1 \
	"$("$tree/selftests/run_tests" --list --kernel 6.1 selftests/guest/one.sh)"
check_fails 'an unknown test is refused' "no test is called 'on'" "$tree/selftests/run_tests" on
