# SPDX-License-Identifier: GPL-2.0-only
# The simulator, which scripts/sim runs, and the tests that are built on it. build/rocemp has none of it.

SIM_SOURCES := $(filter-out %/main.c,$(wildcard userspace/sim/*.c))
SIM_UNITS := $(filter build/unit/sim_% build/unit/engine_% build/unit/search \
	build/unit/liveness build/unit/policy_ring,$(UNITS))

all: build/rocemp-sim build/rocemp-sim-cluster build/rocemp-sim-sweep build/rocemp-sim-health

build/rocemp-sim: build/obj/userspace/sim/main.o $(SIM_SOURCES:%.c=build/obj/%.o) build/librocemp.a
	$(call say,LD)
	$(Q)$(CC) $(LDFLAGS) -o $@ $^ $(LDLIBS)

build/rocemp-sim-%: build/obj/selftests/unit/sim_%.o $(SIM_SOURCES:%.c=build/obj/%.o) \
		build/librocemp.a
	$(call say,LD)
	$(Q)$(CC) $(LDFLAGS) -o $@ $^ $(LDLIBS) -lcmocka

$(SIM_UNITS): build/unit/%: build/san/selftests/unit/%.o $(SIM_SOURCES:%.c=build/san/%.o) \
		build/san/librocemp.a
	$(call say,LD)
	@mkdir -p $(@D)
	$(Q)$(CC) $(LDFLAGS) $(SANITIZE) -o $@ $^ $(LDLIBS) -lcmocka
