# SPDX-License-Identifier: GPL-2.0-only
# build/verbs holds the stand-ins and their client. build/verbs/tsan, which is not in "all", holds
# the same and the library under ThreadSanitizer.

STANDINS := client libibverbs.so.1 libmlx5.so.1 libmlx5-old.so libbnxt_re.so libbnxt_re-old.so
STANDIN_HEADERS := selftests/verbs/standin.h $(wildcard userspace/preload/*.h)
standin_cc = $(CC) $(ALL_CFLAGS) $(LDFLAGS) $(if $(findstring /tsan/,$@),-fsanitize=thread) -fPIC \
	-pthread -o $@ $(filter %.c %.so.1,$^)

.PHONY: verbs-tsan
all: $(STANDINS:%=build/verbs/%) build/rocemp-load-dl
verbs-tsan: $(addprefix build/verbs/tsan/,$(filter-out %-old.so libbnxt_re.so,$(STANDINS)) librocemp-verbs.so)

build/verbs/client build/verbs/tsan/client: %/client: selftests/verbs/client.c userspace/base/addr.c \
		%/libibverbs.so.1 $(STANDIN_HEADERS)
	$(call say,CC)
	$(Q)$(standin_cc) -Wl,-rpath,'$$ORIGIN'

build/%/libibverbs.so.1: selftests/verbs/standin_verbs.c userspace/base/addr.c $(STANDIN_HEADERS)
	$(call say,CC)
	@mkdir -p $(@D)
	$(Q)$(standin_cc) -shared -Wl,-soname,$(@F),--version-script,$(<:.c=.map)

build/verbs/libmlx5.so.1 build/verbs/libmlx5-old.so build/verbs/tsan/libmlx5.so.1: \
		selftests/verbs/standin_mlx5.c
	$(call say,CC)
	@mkdir -p $(@D)
	$(Q)$(standin_cc) $(if $(findstring -old,$@),-DOLD) -shared -Wl,-soname,libmlx5.so.1

build/verbs/libbnxt_re.so build/verbs/libbnxt_re-old.so: selftests/verbs/standin_bnxt.c \
		$(STANDIN_HEADERS)
	$(call say,CC)
	@mkdir -p $(@D)
	$(Q)$(standin_cc) $(if $(findstring -old,$@),-DOLD) -shared

build/verbs/tsan/librocemp-verbs.so: $(VERBS_SOURCES) build/verbs/tsan/libibverbs.so.1 \
		$(STANDIN_HEADERS)
	$(call say,CC)
	$(Q)$(standin_cc) $(VERBS_LDFLAGS)

build/rocemp-load-dl: $(patsubst %.c,build/obj/%.o,$(wildcard selftests/load/*.c)) \
		build/obj/selftests/verbs/loader.o build/librocemp.a
	$(call say,LD)
	$(Q)$(CC) $(LDFLAGS) -o $@ $^ $(filter-out -libverbs,$(LDLIBS))
