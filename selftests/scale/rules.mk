# SPDX-License-Identifier: GPL-2.0-only
all: build/rocemp-fabric-scale

build/rocemp-fabric-scale: build/obj/selftests/scale/fabric_scale.o $(SIM_SOURCES:%.c=build/obj/%.o) \
		build/librocemp.a
	$(call say,LD)
	$(Q)$(CC) $(LDFLAGS) -o $@ $^ $(LDLIBS)
