# SPDX-License-Identifier: GPL-2.0-only
all: build/bpf/bystander.bpf.o

build/bpf/%.bpf.o: selftests/packet/%.bpf.c | build/bpf/icrc_table.inc
	$(bpf_compile)
