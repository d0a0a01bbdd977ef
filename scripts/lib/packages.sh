# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# Installs what scripts/packages lists. Needs common.sh.

# packages_listed GROUP...
packages_listed()
{
	awk -v groups=" $* " '/^[a-z]/ {
		for (i = 2; i <= NF; i++)
			if (index(groups, " " $i " "))
				print $1
	}' "$ROCEMP_ROOT/scripts/packages" | sort -u
}

packages_missing()
{
	# A library that a later release has renamed provides its old name.
	# shellcheck disable=SC2016 # dpkg's own variables
	comm -23 <(packages_listed "$@") \
		<(dpkg-query -Wf '${db:Status-Status} ${Package} ${Provides}\n' |
			sed -En 's/^installed (\S+t64) (\S+).*/\2/p; s/^installed (\S+).*/\1/p' | sort -u)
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

packages_check_system()
{
	local system

	# shellcheck source=/dev/null
	system=$(source /etc/os-release && echo "${ID:-} ${VERSION_ID:-}") 2>/dev/null || true
	[[ $system == 'debian 1'[23] ]] ||
		die "this needs Debian 12 or 13, and has installed nothing on ${system:-this system}." \
			"Run it in a container or virtual machine of either." \
			"To build rocemp alone, see Documentation/guide/install.md"
}

# packages_install GROUP...: needs root, or sudo, only if something is missing.
packages_install()
{
	local missing

	packages_check_system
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
