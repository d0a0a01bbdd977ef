#!/busybox sh
# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=dash
# The guest's first process. Its root is the host's, read-only, under a layer of memory.
set -e

# shellcheck source=/dev/null
. /settings

/busybox mkdir -p /proc /host /memory /new
/busybox mount -t proc proc /proc
for module in /modules/*; do
	insmod "$module"
done

options=trans=virtio,version=9p2000.L,msize=512000,noxattr
mount -t 9p -o "$options,ro,cache=loose" root /host
mount -t tmpfs memory /memory
mkdir /memory/upper /memory/work
mount -t overlay -o lowerdir=/host,upperdir=/memory/upper,workdir=/memory/work root /new

mount -t proc proc /new/proc
mount -t sysfs sysfs /new/sys
mount -t bpf bpf /new/sys/fs/bpf
mount -t cgroup2 cgroup2 /new/sys/fs/cgroup
mount -t debugfs debugfs /new/sys/kernel/debug
mount -t tracefs tracefs /new/sys/kernel/tracing
mount -t devtmpfs dev /new/dev
mount -t tmpfs -o mode=755 run /new/run
mkdir -p /new/dev/pts /new/dev/shm /new/run/testbed /new/usr/lib/modules
mount -t devpts devpts /new/dev/pts
mount -t tmpfs shm /new/dev/shm
ln -s /proc/self/fd /new/dev/fd
ln -s fd/0 /new/dev/stdin
ln -s fd/1 /new/dev/stdout
ln -s fd/2 /new/dev/stderr

# The mounts above hide a checkout or a cache that lies under /run or /dev/shm.
for dir in "$ROCEMP_ROOT" "$KERNEL_HOME" "$TESTBED_PWD"; do
	[ ! -d "/new$dir" ] || continue
	mkdir -p "/new$dir"
	mount -o bind "/host$dir" "/new$dir"
done
mkdir -p "/new$TESTBED_OUT" "/new/usr/lib/modules/$KERNEL_RELEASE"
mount -o bind "/host$KERNEL_HOME/lib/modules/$KERNEL_RELEASE" "/new/usr/lib/modules/$KERNEL_RELEASE"
mount -t 9p -o "$options" out "/new$TESTBED_OUT"
mount -t 9p -o "$options" control /new/run/testbed

exec switch_root /new /bin/bash "$ROCEMP_ROOT/scripts/lib/guest.sh"
