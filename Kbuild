# SPDX-License-Identifier: GPL-2.0-only

# MLNX_OFED and DOCA replace ib_core, and the layout of its structures with it. Their headers and
# symbol versions must win over the kernel's. OFA_DIR= (empty) builds for the kernel's own stack.
OFA_DIR ?= $(patsubst %/Module.symvers,%,$(firstword $(wildcard \
	/usr/src/ofa_kernel/*/$(KERNELRELEASE)/Module.symvers \
	/usr/src/ofa_kernel/default/Module.symvers)))

ifneq ($(OFA_DIR),)
KBUILD_EXTRA_SYMBOLS += $(OFA_DIR)/Module.symvers
export OFA_DIR
endif

obj-m := kmod/
