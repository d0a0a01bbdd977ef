# SPDX-License-Identifier: GPL-2.0-only
SCALE_TOOLS := build/rocemp-fabric-scale build/rocemp-planner-scale

all: $(SCALE_TOOLS)

$(SCALE_TOOLS): build/rocemp-%-scale: build/obj/selftests/scale/%_scale.o \
		$(SIM_SOURCES:%.c=build/obj/%.o) build/librocemp.a
	$(call say,LD)
	$(Q)$(CC) $(LDFLAGS) -o $@ $^ $(LDLIBS)
