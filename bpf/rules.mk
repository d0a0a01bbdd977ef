# SPDX-License-Identifier: GPL-2.0-only
# Each bpf/NAME.bpf.c gives build/bpf/NAME.bpf.o and its bytes in build/bpf/NAME.image.h.

CLANG ?= clang
LLVM_STRIP ?= llvm-strip
BPFTOOL ?= $(firstword $(shell command -v bpftool) /usr/sbin/bpftool)
HOSTCC ?= $(CC)

BPF_CFLAGS := -target bpf -mcpu=v3 -O2 -g -Wall -Wextra -Werror -Wshadow -Wno-unused-parameter \
	-I. -Ibuild/bpf -idirafter /usr/include/$(shell $(CC) -print-multiarch)
BPF_CFLAGS += $(shell pkg-config --cflags libbpf) \
	$(shell pkg-config --atleast-version 0.7 libbpf || echo -DROCEMP_NO_XDP_BYTES)
BPF_NAMES := $(patsubst bpf/%.bpf.c,%,$(wildcard bpf/*.bpf.c))

GENERATED += $(BPF_NAMES:%=build/bpf/%.image.h)
all: $(BPF_NAMES:%=build/bpf/%.bpf.o)

build/bpf/icrc_table.inc: bpf/icrc_table.c bpf/icrc_table.h
	$(call say,GEN)
	@mkdir -p $(@D)
	$(Q)$(HOSTCC) $(WARNINGS) -O2 -I. -o $(@D)/icrc_table $< && $(@D)/icrc_table >$@

define bpf_compile
	$(call say,BPF)
	@mkdir -p $(@D)
	$(Q)$(CLANG) $(BPF_CFLAGS) -MD -MP -c -o $@ $< && $(LLVM_STRIP) -g $@
endef

build/bpf/%.bpf.o: bpf/%.bpf.c | build/bpf/icrc_table.inc
	$(bpf_compile)

build/bpf/%.image.h: build/bpf/%.bpf.o bpf/rules.mk
	$(call say,GEN)
	$(Q){ echo 'static const _Alignas(8) unsigned char $*_image[] = {' && \
		od -An -v -tu1 $< | sed 's/[0-9][0-9]*/&,/g' && echo '};'; } >$@

# Only tests use skeletons. clang-tidy cannot see libbpf free one, and would report a leak.
build/bpf/%.skel.h: build/bpf/%.bpf.o bpf/rules.mk
	$(call say,SKEL)
	$(Q){ echo '/* NOLINTBEGIN */' && $(BPFTOOL) gen skeleton $< name $*_bpf && \
		echo '/* NOLINTEND */'; } >$@

-include $(wildcard build/bpf/*.d)
