# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# Keeps a rocemp-actuator running for each device. Source it after lib.sh.

declare -A actuator_pid actuator_in actuator_out

# actuator_start label|packet DEV...: they open side by side; the first command waits for that.
actuator_start()
{
	local dev fifo fd

	for dev in "${@:2}"; do
		fifo=$TEST_TMP/actuator.$dev
		rm -f "$fifo".{in,out}
		mkfifo "$fifo".{in,out}
		rocemp-actuator "$1" "$dev" - <"$fifo.in" >"$fifo.out" &
		actuator_pid[$dev]=$!
		exec {fd}<>"$fifo.in"
		actuator_in[$dev]=$fd
		exec {fd}<"$fifo.out"
		actuator_out[$dev]=$fd
	done
}

# actuator DEV COMMAND...: prints the answer, or fails with the error on stderr.
actuator()
{
	local answer

	echo "${*:2}" >&"${actuator_in[$1]}"
	read -r answer <&"${actuator_out[$1]}" || return
	if [[ $answer == '{"error":'* ]]; then
		echo "$answer" >&2
		return 1
	fi
	echo "$answer"
}

# actuator_do DEV COMMAND...: for a command with nothing to say. The test ends if it fails.
actuator_do()
{
	actuator "$@" >/dev/null || exit
}

# actuator_get DEV COMMAND FILTER: the answer through jq.
actuator_get()
{
	jq -cr "$3" <<<"$(actuator "$1" "$2")"
}

# actuator_is DEV COMMAND FILTER: whether the filter gives true. Prints the answer if not.
actuator_is()
{
	local answer

	answer=$(actuator "$1" "$2") || return
	jq -en "input | $3" <<<"$answer" >/dev/null || ! echo "$answer"
}

# actuator_kill DEV...: as a crash would.
actuator_kill()
{
	local dev in out

	for dev; do
		in=${actuator_in[$dev]} out=${actuator_out[$dev]}
		kill -KILL "${actuator_pid[$dev]}"
		wait "${actuator_pid[$dev]}" 2>/dev/null
		exec {in}>&- {out}<&-
	done
	return 0
}

# actuator_stop DEV...: removes all that it added.
actuator_stop()
{
	local dev

	for dev; do
		actuator_do "$dev" close
	done
	actuator_kill "$@"
}
