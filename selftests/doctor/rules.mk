# SPDX-License-Identifier: GPL-2.0-only
all: build/bpf/hash_by_qp.bpf.o build/doctor/card.so build/doctor/fake_vendor.so

build/bpf/%.bpf.o: selftests/doctor/%.bpf.c | build/bpf/icrc_table.inc
	$(bpf_compile)

build/doctor/%.so: selftests/doctor/%.c
	$(call say,CC)
	@mkdir -p $(@D)
	$(Q)$(CC) $(ALL_CFLAGS) $(LDFLAGS) -fPIC -shared -o $@ $<
