# SPDX-License-Identifier: GPL-2.0-only
all: build/bpf/crc_hash.bpf.o build/rocemp-expire

build/bpf/crc_hash.bpf.o: selftests/fabric/crc_hash.bpf.c
	$(bpf_compile)

build/rocemp-expire: build/obj/selftests/fabric/expire.o
	$(call say,LD)
	$(Q)$(CC) $(LDFLAGS) -o $@ $^
