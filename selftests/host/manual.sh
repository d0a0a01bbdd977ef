#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# The manual matches the programs. Its generated parts are current, the guide's offline examples print
# what it shows, and its other commands, which need a cluster or a guest, exist with their options.
# shellcheck source=selftests/lib.sh
source "$(dirname "$0")/../lib.sh"

MANUAL=$ROCEMP_ROOT/Documentation
cd "$TEST_TMP" || exit

# has_fewer_words LIMIT FILE...: a table's bars are not words.
has_fewer_words()
{
	local count

	count=$(cat "${@:2}" | tr -s ' \n' '\n' | LC_ALL=C grep -c '[[:alnum:]]') &&
		echo "$count words" && ((count < $1))
}

# examples_hold PAGE: runs each line that follows "$ ". A line "..." stands for the rest of the output.
examples_hold()
{
	local script shown

	rm -f example.*
	awk '/^    \$ / { name = sprintf("example.%02d", ++n); print substr($0, 7) >(name ".sh")
			printf "" >(name ".shown"); gap = ""; next }
		/^$/ { gap = "\n"; next }
		name && /^    / { print gap substr($0, 5) >(name ".shown"); gap = ""; next }
		{ name = "" }' "$1"
	for script in example.*.sh; do
		shown=${script%sh}shown
		bash -eo pipefail "$script" >printed || return
		[[ $(tail -n 1 "$shown") != ... ]] || sed -i "$(wc -l <"$shown"),\$c..." printed
		diff "$shown" printed || return
	done
}

# Prints each call of rocemp or of a script that the pages show, without what the shell would take.
calls_list()
{
	# shellcheck disable=SC2016 # these backquotes are Markdown's
	{ grep -h '^    ' "$@" && grep -oh '`[^`]*`' "$@"; } | sed -E 's/agents_run|agent_run [0-9]+/rocemp/' |
		sed -E 's/agents_start/rocemp agent/; /(rmmod|modprobe|-u|--now) rocemp|\x27rocemp /d' |
		grep -oP '(?<![\w/-])(rocemp [a-z-]|scripts/[a-z]+(?![a-z/]))[^`|;&#>)]*(\)[^`|;&#>]*--[^`|;&#>]*)?' |
		sed -E 's/ -- .*//; s/ -j//'
}

# call_is_known WORD...: only help runs, as the commands themselves would act on this machine.
call_is_known()
{
	local help word

	if [[ $1 == rocemp ]]; then
		help=$(rocemp "$2" help) || return
		[[ ! ${3:-} =~ ^[a-z]+$ || $2 == [gs]et ]] || grep -Eq "rocemp $2 \[?$3\b" <<<"$help" || return
	elif [[ $1 == scripts/sim ]]; then
		help=$(rocemp-sim --help) || return
	else
		help=$("$ROCEMP_ROOT/$1" --help) || return
	fi
	for word; do
		[[ $word != --* ]] || grep -Eq -- "$word([^a-z-]|\$)" <<<"$help" || return
	done
}

# calls_are_known PAGE...
calls_are_known()
{
	local words count=0

	while read -ra words; do
		call_is_known "${words[@]}" || { echo "unknown: ${words[*]}" >&2 && return 1; }
		((++count))
	done < <(calls_list "$@" | sort -u)
	((count))
}

simulator_names_link()
{
	local call

	call=$(sed -n 's,^    scripts/sim\(.* --fault \),rocemp-sim\1,p' "$MANUAL/guide/try.md") &&
		bash -c "$call" 2>&1 | grep 'the link to .* is dead'
}

# links_with TEXT: checks a small tree whose README has that text.
links_with()
{
	mkdir -p tree/Documentation
	echo '# A heading' >"tree/$page.md"
	echo "$1" >tree/README.md
	"$ROCEMP_ROOT/scripts/check-links" tree >&2
}

check 'the generated pages are current' "$ROCEMP_ROOT/scripts/generate-manual" --check
check 'the guide is short' has_fewer_words 6000 "$MANUAL"/guide/*.md
check 'and so is the whole' has_fewer_words 24000 "$ROCEMP_ROOT/README.md" "$MANUAL"/{,*/}*.md

check 'the offline examples print what the guide shows' examples_hold "$MANUAL/guide/offline.md"
sed 's/^    lower bound    1/    lower bound    2/' "$MANUAL/guide/offline.md" >wrong.md
check 'a wrong example would be noticed' grep -q '^< lower bound' <(examples_hold wrong.md)
check 'the simulator names the link that the guide breaks' simulator_names_link

check "the guide's commands and options exist" calls_are_known "$ROCEMP_ROOT/README.md" "$MANUAL"/guide/*.md
for call in 'rocemp jobs' 'rocemp job make' 'rocemp job add j --host f' 'scripts/testbed --tree t'; do
	echo "    sudo $call" >wrong.md
	check_fails "'$call' would be noticed" "unknown: $call" calls_are_known wrong.md
done

# The name lacks its ending, so that the lint does not look for this page in the real tree.
page=Documentation/page
check 'sound links pass' links_with "[a]($page.md#a-heading)"
check_fails 'a missing file is named' 'README.md:1: there is no file for gone.md' links_with '[a](gone.md)'
check_fails 'and a missing heading' 'no heading for .*#other' links_with "[a]($page.md#other)"
check_fails 'and a page that the README leaves out' 'no link to .*page' links_with 'Nothing.'
mkdir tree/scripts && echo "See ${page}s.md." >tree/scripts/x
check_fails 'and a missing page that the code mentions' 'scripts/x:1: there is no page' links_with "[a]($page.md)"
