# SPDX-License-Identifier: GPL-2.0-only
all: build/rocemp-sender
SKELETONS += build/bpf/sender.skel.h
build/obj/selftests/module/sender.o: | build/bpf/sender.skel.h

build/bpf/sender.bpf.o: selftests/module/sender.bpf.c
	$(bpf_compile)

build/rocemp-sender: build/obj/selftests/module/sender.o build/librocemp.a
	$(call say,LD)
	$(Q)$(CC) $(LDFLAGS) -o $@ $^ $(LDLIBS)

all: build/module/devx.so

build/module/devx.so: selftests/module/devx.c selftests/module/mlx5/standin.h
	$(call say,CC)
	@mkdir -p $(@D)
	$(Q)$(CC) $(ALL_CFLAGS) $(LDFLAGS) -fPIC -shared -o $@ $<
