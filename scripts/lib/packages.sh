# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# Installs what scripts/packages lists. Needs common.sh.

packages_missing()
{
	local wanted

	mapfile -t wanted < <(awk -v groups=" $* " '/^[a-z]/ {
		for (i = 2; i <= NF; i++)
			if (index(groups, " " $i " "))
				print $1
	}' "$ROCEMP_ROOT/scripts/packages")
	# shellcheck disable=SC2016 # dpkg's own variables
	comm -23 <(printf '%s\n' "${wanted[@]}" | sort -u) \
		<(dpkg-query -Wf '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p' | sort -u)
}

packages_apt()
{
	local sudo=()

	if ((EUID)); then
		command -v sudo >/dev/null || die "there is no sudo; as root, run: apt-get $*"
		sudo=(sudo)
	fi
	"${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
		apt-get -qq -o DPkg::Lock::Timeout=300 -o Acquire::Retries=3 "$@" </dev/null >/dev/null
}

# packages_install GROUP...: needs root, or sudo, only if something is missing.
packages_install()
{
	local missing

	command -v apt-get >/dev/null || die "this needs Debian 12; scripts/packages lists what it uses"
	mapfile -t missing < <(packages_missing "$@")
	((!${#missing[@]})) || say "installing with apt-get: ${missing[*]}"
	# The kernels are found through apt's lists too, which container images come without.
	if ((${#missing[@]})) || ! compgen -G '/var/lib/apt/lists/*_Packages*' >/dev/null; then
		say "updating apt's lists"
		packages_apt update || say "'apt-get update' failed; going on with the lists at hand"
	fi
	((!${#missing[@]})) || packages_apt install -y --no-install-recommends "${missing[@]}" ||
		die "apt-get could not install them, for the reason above"
}
