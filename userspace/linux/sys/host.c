// SPDX-License-Identifier: GPL-2.0-only
#include "linux/sys/host.h"

#include <string.h>
#include <unistd.h>

#include "base/util.h"
#include "linux/sys/word.h"

bool host_has_module(void)
{
	return !access("/sys/module/rocemp", F_OK);
}

/* Secure Boot does this by locking the kernel down. */
bool host_needs_signatures(void)
{
	/* The mode in force is in brackets, and the first is "none". */
	return !strcmp(file_word(xstrdup("/sys/kernel/security/lockdown")).text, "none") ||
	       *file_word(xstrdup("/sys/module/module/parameters/sig_enforce")).text == 'Y';
}

bool host_has_vendor_stack(void)
{
	return !access("/sys/module/mlx_compat", F_OK);
}

int host_explain_no_module(struct error *why)
{
	static const char *const causes[] = {
		"",
		", and this kernel takes only signed ones, as under Secure Boot",
		", and a vendor's RDMA stack takes only one that is built for it",
		", and must be both signed, as under Secure Boot, and built for a vendor's RDMA stack",
	};
	bool sign = host_needs_signatures(), vendor = host_has_vendor_stack();

	return error_set(why, "the rocemp module is not loaded%s; %s%srun 'modprobe rocemp'",
			 causes[sign + 2 * vendor],
			 vendor ? "install the stack's kernel headers, reinstall rocemp-dkms, " :
				  "",
			 sign ? "enrol DKMS's key with 'mokutil --import /var/lib/dkms/mok.pub', "
				"reboot, " :
				"");
}
