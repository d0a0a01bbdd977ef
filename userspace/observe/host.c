// SPDX-License-Identifier: GPL-2.0-only
#include "observe/host.h"

#include <limits.h>
#include <unistd.h>

#include "lib/util.h"
#include "lib/word.h"

/* By the name of the driver that is bound to the card. */
static const char *const label_drivers[] = { "mlx5_core", "ice",   "i40e", "hns3",
					     "mana",	  "erdma", "ionic" };
static const char *const firmware_drivers[] = { "bnxt_en", "qede" };

static bool is_among(const char *name, const char *const *names, size_t n)
{
	while (n && strcmp(name, names[n - 1]) != 0)
		n--;
	return n;
}

bool host_has_module(void)
{
	return !access("/sys/module/rocemp", F_OK);
}

/* Secure Boot does this by locking the kernel down. */
static bool host_needs_signatures(void)
{
	/* The mode in force is in brackets, and the first is "none". */
	return !strcmp(file_word(xstrdup("/sys/kernel/security/lockdown")).text, "none") ||
	       *file_word(xstrdup("/sys/module/module/parameters/sig_enforce")).text == 'Y';
}

int host_explain_no_module(struct error *why)
{
	if (host_needs_signatures())
		return error_set(why, "the module is not loaded, and this kernel takes only signed "
				      "ones, as under Secure Boot; enrol DKMS's key with 'mokutil "
				      "--import /var/lib/dkms/mok.pub', or use --actuator verbs");
	if (!access("/sys/module/mlx_compat", F_OK))
		return error_set(why, "the module is not loaded, and a vendor's RDMA stack is; "
				      "install its kernel headers, rebuild, and 'modprobe rocemp'");
	return error_set(why, "the module is not loaded; run 'modprobe rocemp'");
}

int nic_check_driver(const struct nic *nic, struct error *why)
{
	char *link = xasprintf("/sys/class/infiniband/%s/device/driver", nic->rdma_name);
	char path[PATH_MAX];
	const char *driver = realpath(link, path) ? strrchr(path, '/') + 1 : "its driver";

	free(link);
	if (!nic->offloaded || is_among(driver, label_drivers, ARRAY_SIZE(label_drivers)))
		return 0;
	return error_set(why,
			 "%.64s %s; pin a perftest run to a path, and read the switch's counters",
			 driver,
			 is_among(driver, firmware_drivers, ARRAY_SIZE(firmware_drivers)) ?
				 "passes the flow label to firmware, with unknown effect" :
				 "is not known to derive the source port from the flow label");
}
