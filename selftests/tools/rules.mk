# SPDX-License-Identifier: GPL-2.0-only
# Each selftests/tools/NAME.c is the program build/rocemp-NAME.

TOOLS := $(patsubst selftests/tools/%.c,build/rocemp-%,$(wildcard selftests/tools/*.c))
all: $(TOOLS)

$(TOOLS): build/rocemp-%: build/obj/selftests/tools/%.o build/librocemp.a
	$(call say,LD)
	$(Q)$(CC) $(LDFLAGS) -o $@ $(filter %.o,$^) $(filter %.a,$^) $(LDLIBS)

build/rocemp-sim-bridge: build/obj/userspace/sim/fabric.o build/obj/userspace/sim/hash.o
