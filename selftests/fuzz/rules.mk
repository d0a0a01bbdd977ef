# SPDX-License-Identifier: GPL-2.0-only
# Each selftests/fuzz/target_NAME.c gives two libFuzzer programs. In build/fuzz/deep/NAME, coverage
# of the whole product guides the search. build/fuzz/quick/NAME takes far less to build: it is
# guided by the parsers alone, and shares the rest with the unit tests.

FUZZ_PARSERS := $(wildcard $(addprefix userspace/,formats/*.c model/topo_parse.c model/pattern.c \
	linux/call.c linux/store.c linux/stream.c actuators/verbs/socket.c engine/health/probe_log.c \
	engine/coord/exchange.c engine/state/drain.c engine/jobs/store.c cli/verify_host.c))
FUZZ_HARNESS := $(addprefix build/fuzz/selftests/fuzz/,fuzz_harness.o fuzz_harness_network.o text.o) \
	build/san/userspace/sim/fabric.o build/san/userspace/sim/hash.o

build/fuzz/%.o: %.c | $(GENERATED)
	$(call say,CC)
	@mkdir -p $(@D)
	$(Q)$(CLANG) $(ALL_CFLAGS) -w $(SANITIZE) -fsanitize=fuzzer-no-link -MD -MP -c -o $@ $<

# The linker diverts each function that a source names in WRAP().
define fuzz_link
	$(call say,LD)
	@mkdir -p $(@D)
	$(Q)$(CLANG) $(LDFLAGS) $(SANITIZE) -fsanitize=fuzzer -o $@ $(filter %.o,$^) $(filter %.a,$^) \
		$(LDLIBS) $$(sed -n \
		's/^WRAP(\(.*\));/-Wl,--wrap=\1/p' selftests/fuzz/fuzz_harness*.c selftests/fuzz/target_$*.c)
endef

build/fuzz/deep/%: build/fuzz/selftests/fuzz/target_%.o $(FUZZ_HARNESS) $(SOURCES:%.c=build/fuzz/%.o)
	$(fuzz_link)

build/fuzz/quick/%: build/fuzz/selftests/fuzz/target_%.o $(FUZZ_HARNESS) \
		$(FUZZ_PARSERS:%.c=build/fuzz/%.o) build/san/librocemp.a
	$(fuzz_link)

# What these two targets test is no part of the agent.
build/fuzz/deep/frames build/fuzz/quick/frames: build/fuzz/kmod/packet.o
build/fuzz/kmod/packet.o: CPPFLAGS += -include selftests/fuzz/skbuff.h
build/fuzz/deep/library build/fuzz/quick/library: \
	$(addprefix build/fuzz/userspace/preload/,library.o link.o tracked_qp.o)

-include $(shell find build/fuzz -name corpus -prune -o -name '*.d' -print 2>/dev/null)
