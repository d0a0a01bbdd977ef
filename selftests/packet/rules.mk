# SPDX-License-Identifier: GPL-2.0-only
all: build/bpf/bystander.bpf.o build/rocemp-packet-cost
SKELETONS += build/bpf/cost.skel.h build/bpf/packet.skel.h
build/obj/selftests/packet/cost.o: | build/bpf/cost.skel.h build/bpf/packet.skel.h

build/bpf/%.bpf.o: selftests/packet/%.bpf.c | build/bpf/icrc_table.inc
	$(bpf_compile)

build/rocemp-packet-cost: build/obj/selftests/packet/cost.o build/librocemp.a
	$(call say,LD)
	$(Q)$(CC) $(LDFLAGS) -o $@ $^ $(LDLIBS)
