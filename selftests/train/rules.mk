# SPDX-License-Identifier: GPL-2.0-only
# It names its objects, so that it cannot come to share the planner's idea of a collective.
TRAIN_SOURCES := $(wildcard selftests/train/*.c) selftests/load/settings.c \
	$(addprefix userspace/,base/error.c base/number.c base/util.c linux/sys/qp.c)

all: build/rocemp-train

build/rocemp-train: $(TRAIN_SOURCES:%.c=build/obj/%.o)
	$(call say,LD)
	$(Q)$(CC) $(LDFLAGS) -o $@ $^ $(LDLIBS)
