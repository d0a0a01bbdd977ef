# SPDX-License-Identifier: GPL-2.0-only
# The library's soname is the name that NCCL opens first, so the loader gives NCCL the preloaded
# copy. ldconfig would link that name to it: install it in lib/rocemp, never on the library path.

VERBS_SOURCES := $(wildcard userspace/preload/*.c) userspace/base/addr.c
VERBS_LDFLAGS := -shared -pthread -Wl,-soname,libibverbs.so,-z,nodelete,-z,defs \
	-Wl,--version-script,userspace/preload/exports.map

all: build/librocemp-verbs.so

build/obj/pic/%.o: %.c
	$(call say,CC)
	@mkdir -p $(@D)
	$(Q)$(CC) $(ALL_CFLAGS) -fPIC -MD -MP -c -o $@ $<

build/librocemp-verbs.so: $(VERBS_SOURCES:%.c=build/obj/pic/%.o) userspace/preload/exports.map
	$(call say,LD)
	$(Q)$(CC) $(LDFLAGS) $(VERBS_LDFLAGS) -o $@ $(filter %.o,$^) -libverbs -ldl
