# SPDX-License-Identifier: GPL-2.0-only
# User space and eBPF. The module builds through Kbuild: make -C KDIR M=$PWD

PKGS := inih jansson libbpf libmnl libibverbs libsystemd nettle yaml-0.1

CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Werror -Wshadow -Wmissing-prototypes -Wstrict-prototypes \
	-Wformat=2 -Wno-unused-parameter
# Before GCC 12, a compound literal within a designated initializer draws this warning falsely.
WARNINGS += $(if $(filter 9 10 11,$(shell $(CC) -dumpversion)),-Wno-missing-field-initializers)
INCLUDES := -D_GNU_SOURCE -I. -Iuserspace -isystem build/bpf $(shell pkg-config --cflags $(PKGS))
ALL_CFLAGS = -std=gnu11 $(WARNINGS) $(INCLUDES) $(CPPFLAGS) $(CFLAGS)
LDLIBS := -Wl,--as-needed $(shell pkg-config --libs $(PKGS)) -ldl -lm -lresolv -pthread
SANITIZE := -O1 -fsanitize=address,undefined -fno-sanitize-recover=all

LAYERS := base model decide formats engine engine/* linux linux/sys actuators actuators/* cli
SOURCES := $(filter-out userspace/cli/main.c,$(wildcard $(LAYERS:%=userspace/%/*.c)))
UNITS := $(patsubst selftests/unit/%.c,build/unit/%,$(wildcard selftests/unit/*.c))

ifneq ($(V),1)
Q := @
say = $(if $(findstring s,$(firstword -$(MAKEFLAGS))),,@printf '  %-7s %s\n' $(1) $@)
endif

.PHONY: all unit clean
.DELETE_ON_ERROR:
.SECONDARY:

all: build/rocemp
unit: $(UNITS)

# A directory's rules.mk adds its products to "all", and to GENERATED the headers that it makes.
# The headers that only a test's own program includes go in SKELETONS.
GENERATED :=
SKELETONS :=
include $(wildcard bpf/rules.mk userspace/*/rules.mk selftests/*/rules.mk) packaging/rules.mk

build/obj/%.o: %.c | $(GENERATED)
	$(call say,CC)
	@mkdir -p $(@D)
	$(Q)$(CC) $(ALL_CFLAGS) -MD -MP -c -o $@ $<

build/san/%.o: %.c | $(GENERATED)
	$(call say,CC)
	@mkdir -p $(@D)
	$(Q)$(CC) $(ALL_CFLAGS) $(SANITIZE) -MD -MP -c -o $@ $<

build/librocemp.a: $(SOURCES:%.c=build/obj/%.o)
build/san/librocemp.a: $(SOURCES:%.c=build/san/%.o)
build/librocemp.a build/san/librocemp.a:
	$(call say,AR)
	$(Q)rm -f $@ && $(AR) qcs $@ $^

build/rocemp: build/obj/userspace/cli/main.o build/librocemp.a
	$(call say,LD)
	$(Q)$(CC) $(LDFLAGS) -o $@ $^ $(LDLIBS)

build/unit/%: build/san/selftests/unit/%.o build/san/librocemp.a
	$(call say,LD)
	@mkdir -p $(@D)
	$(Q)$(CC) $(LDFLAGS) $(SANITIZE) -o $@ $^ $(LDLIBS) -lcmocka

clean:
	rm -rf build

-include $(shell find build/obj build/san -name '*.d' 2>/dev/null)
