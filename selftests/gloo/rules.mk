# SPDX-License-Identifier: GPL-2.0-only
# Not in "all", which needs neither Gloo nor a C++ compiler.
build/rocemp-gloo: selftests/gloo/allreduce.cc
	$(call say,CXX)
	@mkdir -p $(@D)
	$(Q)$(CXX) -std=c++17 -O1 -Wall -Wextra -Werror $(LDFLAGS) -pthread -o $@ $< -lgloo
