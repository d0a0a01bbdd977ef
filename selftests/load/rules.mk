# SPDX-License-Identifier: GPL-2.0-only
all: build/rocemp-load

build/rocemp-load: $(patsubst %.c,build/obj/%.o,$(wildcard selftests/load/*.c)) build/librocemp.a
	$(call say,LD)
	$(Q)$(CC) $(LDFLAGS) -o $@ $^ $(LDLIBS)
