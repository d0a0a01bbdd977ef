# SPDX-License-Identifier: GPL-2.0-only
# "make install" puts user space under DESTDIR and PREFIX; "make install-dkms", the module's source.
# "make uninstall" removes both, and leaves the configuration. "make rpm" fills build/rpm.

PREFIX ?= /usr/local
SYSCONFDIR ?= /etc
UNITDIR ?= $(PREFIX)/lib/systemd/system
VERSION := $(shell sed -n 's/.*define ROCEMP_VERSION "\(.*\)"/\1/p' kmod/version.h)

BPF_OBJECTS = $(BPF_NAMES:%=build/bpf/%.bpf.o)
LIBRARIES := build/librocemp-verbs.so
DKMS_DIR = $(DESTDIR)/usr/src/rocemp-$(VERSION)

# $(call install_filled,MODE,TEMPLATE,FILE)
install_filled = sed 's|@PREFIX@|$(PREFIX)|g; s|@SYSCONFDIR@|$(SYSCONFDIR)|g; \
	s|\#MODULE_VERSION\#|$(VERSION)|g' $(2) | install -Dm $(1) /dev/stdin "$(3)"

.PHONY: product install install-dkms uninstall rpm
product: build/rocemp $(BPF_OBJECTS) $(LIBRARIES)

install: product
	install -D -t "$(DESTDIR)$(PREFIX)/bin" build/rocemp
	install -Dm 644 -t "$(DESTDIR)$(PREFIX)/lib/rocemp" $(BPF_OBJECTS) $(LIBRARIES)
	install -Dm 644 -t "$(DESTDIR)$(PREFIX)/share/man/man8" Documentation/man/*.8
	install -Dm 644 -t "$(DESTDIR)$(PREFIX)/share/man/man5" Documentation/man/*.5
	install -Dm 644 packaging/completion.bash \
		"$(DESTDIR)$(PREFIX)/share/bash-completion/completions/rocemp"
	$(call install_filled,644,packaging/rocemp.service,$(DESTDIR)$(UNITDIR)/rocemp.service)
	install -Dm 644 -t "$(DESTDIR)$(UNITDIR)" packaging/rocemp-module.service
	$(call install_filled,755,packaging/slurm-prolog,$(DESTDIR)$(PREFIX)/share/rocemp/slurm-prolog)
	$(call install_filled,755,packaging/slurm-epilog,$(DESTDIR)$(PREFIX)/share/rocemp/slurm-epilog)
	install -Dm 644 -t "$(DESTDIR)$(PREFIX)/share/rocemp" packaging/alerts.yml packaging/dashboard.json
	$(call install_filled,644,packaging/slurm-common,$(DESTDIR)$(PREFIX)/share/rocemp/slurm-common)
	$(call install_filled,755,packaging/enroot-hook.sh,$(DESTDIR)$(PREFIX)/share/rocemp/enroot-hook.sh)
	test -e "$(DESTDIR)$(SYSCONFDIR)/rocemp/rocemp.conf" || \
		install -Dm 644 -t "$(DESTDIR)$(SYSCONFDIR)/rocemp" packaging/rocemp.conf

install-dkms:
	install -Dm 644 -t "$(DKMS_DIR)" Kbuild
	install -Dm 644 -t "$(DKMS_DIR)/kmod" kmod/Kbuild kmod/features.sh \
		$(filter-out %.mod.c %/kernel_features.h,$(wildcard kmod/*.[ch]))
	install -Dm 644 -t "$(DKMS_DIR)/kmod/uapi" kmod/uapi/*.h
	$(call install_filled,644,packaging/dkms.conf,$(DKMS_DIR)/dkms.conf)

uninstall:
	rm -f "$(DESTDIR)$(PREFIX)/bin/rocemp" "$(DESTDIR)$(PREFIX)/share/man/man8/rocemp.8" \
		"$(DESTDIR)$(PREFIX)/share/man/man5/rocemp.conf.5" \
		"$(DESTDIR)$(PREFIX)/share/bash-completion/completions/rocemp" \
		"$(DESTDIR)$(UNITDIR)/rocemp.service" "$(DESTDIR)$(UNITDIR)/rocemp-module.service"
	rm -rf "$(DESTDIR)$(PREFIX)/lib/rocemp" "$(DESTDIR)$(PREFIX)/share/rocemp" "$(DKMS_DIR)"

rpm:
	mkdir -p build/rpm/SOURCES
	tar -czf build/rpm/SOURCES/rocemp-$(VERSION).tar.gz --transform 's,^,rocemp-$(VERSION)/,' \
		$(filter-out build,$(wildcard *))
	rpmbuild -bb --define '_topdir $(CURDIR)/build/rpm' --define 'rocemp_version $(VERSION)' \
		$(RPMFLAGS) packaging/rocemp.spec
