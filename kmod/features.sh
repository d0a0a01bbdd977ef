#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
# Usage: features.sh COMPILER [FLAG...]
#
# Prints a header that defines ROCEMP_HAVE_NAME for each feature that the kernel's headers have.
# Distributions backport features, so a version number does not tell.
#
# The headers take seconds to read, so one run of the compiler tries all features. Each expression
# claims to be a file of the feature's name, and so the errors name those that are missing.
set -eu

FEATURES='
GENL_GROUP_FLAGS	((struct genl_multicast_group *)0)->flags
GENL_INFO_DUMP		&genl_info_dump
HRTIMER_SETUP		&hrtimer_setup
IB_QP_SIZE		((struct ib_device_ops *)0)->size_ib_qp
NETDEV_HOLD		&netdev_hold
RB_FIND			&rb_find
RDMA_GET_UDP_SPORT	&rdma_get_udp_sport
LAST			rocemp_is_in_no_kernel
'

program()
{
	printf '#include <%s>\n' linux/hrtimer.h linux/rbtree.h net/genetlink.h rdma/ib_verbs.h
	echo "$FEATURES" | while read -r name expression; do
		[ -z "$name" ] ||
			printf '#line 1 "<%s>"\nint has_%s = sizeof(%s);\n' "$name" "$name" "$expression"
	done
}

errors=$(program | "$@" -w -fsyntax-only -x c - 2>&1) || true
case $errors in
*'<LAST>:'*) ;;
*)
	printf '%s\nrocemp: cannot compile against the headers of this kernel\n' "$errors" >&2
	exit 1
	;;
esac

echo "$FEATURES" | while read -r name _; do
	case $errors in
	*"<$name>:"*) ;;
	*) [ -z "$name" ] || echo "#define ROCEMP_HAVE_$name" ;;
	esac
done
