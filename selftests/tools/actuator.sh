# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# Keeps a rocemp-actuator running for each device. Source it after lib.sh.

declare -A actuator_pid actuator_in actuator_out

# actuator_start label|packet DEV...: they open side by side; the first command waits for that.
# With ACTUATOR_BOND, each passes for an offloaded bond of that mode.
actuator_start()
{
	local dev fifo fd

	for dev in "${@:2}"; do
		fifo=$TEST_TMP/actuator.$dev
		rm -f "$fifo".{in,out}
		mkfifo "$fifo".{in,out}
		rocemp-actuator ${ACTUATOR_BOND:+"--offloaded=$ACTUATOR_BOND"} "$1" "$dev" - <"$fifo.in" >"$fifo.out" &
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

# object_is JSON ARITHMETIC: the fields of an object, and of those inside it, are the variables, and
# "name":"word" sets name_word. Under emulation jq takes a second to start; this takes none.
object_is()
{
	local json_pairs=${1//[][{\}\" $'\n']/} json_pair

	for json_pair in ${json_pairs//,/ }; do
		[[ $json_pair != *:*:* ]] || json_pair=${json_pair#*:}
		case $json_pair in
		*[^a-z0-9_:]* | *:*:* | [^a-z]*) ;;
		*:true) local "${json_pair%:*}=1" ;;
		*:[a-z]*) local "${json_pair/:/_}=1" "${json_pair%:*}=0" ;;
		*:*) local "${json_pair/:/=}" ;;
		esac
	done
	(($2))
}

# actuator_has DEV COMMAND ARITHMETIC: whether object_is holds for the answer, or an element of it.
actuator_has()
{
	local answer object

	answer=$(actuator "$1" "$2") || return
	while read -r object; do
		object_is "$object" "$3" && return
	done <<<"${answer//'},{'/$'\n'}"
	! echo "$answer"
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
