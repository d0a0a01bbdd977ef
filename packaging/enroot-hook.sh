#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Does for an enroot container what 'rocemp run' does for a program. Link it into /etc/enroot/hooks.d.
# It always succeeds, because a hook that fails keeps the container from starting.
LIBRARY=@PREFIX@/lib/rocemp/librocemp-verbs.so
RUN_DIR=${ROCEMP_RUN_DIR:-/run/rocemp}

# Prints the value that the container's environment has so far.
container_value()
{
	sed -n "s/^$1=//p" "$ENROOT_ENVIRON" | tail -n 1
}

# A library that lacks its dependencies would keep every program of the container from starting.
library_loads()
{
	local said

	said=$(PATH=$PATH:/usr/sbin:/sbin timeout 10 chroot "$ENROOT_ROOTFS" \
		/usr/bin/env LD_PRELOAD="$LIBRARY" /bin/sh -c : 2>&1) && [[ ! $said ]] && return
	echo "rocemp: this container's QPs are left to ECMP: ${said:-it has no shell}" >&2
	return 1
}

# Only an agent with the verbs actuator has such sockets.
compgen -G "$RUN_DIR/verbs-*" >/dev/null || exit 0
enroot-mount --root "$ENROOT_ROOTFS" - <<EOF && library_loads || exit 0
$LIBRARY $LIBRARY none x-create=file,bind,ro,nosuid,nodev,private
$RUN_DIR $RUN_DIR none x-create=dir,bind,ro,nosuid,nodev,noexec,private
EOF
preload=$(container_value LD_PRELOAD) verbs=$(container_value NCCL_IBVERBS_LIB)
printf '%s\n' "LD_PRELOAD=${preload:+$preload:}$LIBRARY" "NCCL_IBVERBS_LIB=${verbs:-$LIBRARY}" \
	"ROCEMP_RUN_DIR=$RUN_DIR" >>"$ENROOT_ENVIRON"
exit 0
