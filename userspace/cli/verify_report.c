// SPDX-License-Identifier: GPL-2.0-only
#include "cli/verify_report.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/utsname.h>

#include "base/text.h"
#include "base/util.h"
#include "base/version.h"
#include "cli/output.h"
#include "linux/nic.h"
#include "linux/sys/host.h"
#include "linux/sys/word.h"

#define WORD_ENDS " ,;'()"

static void host_add(json_t *host, const char *name, const char *value)
{
	json_object_set_new(host, name, text_json(*value ? value : "none"));
}

static struct word rdma_file(const struct nic *nic, const char *name)
{
	return file_line(
		xasprintf(RDMA_CLASS "%s/%s", netns_sysfs(nic->netns), nic->rdma_name, name));
}

json_t *verify_report_new(const struct nic *nic)
{
	json_t *host = json_object();
	struct utsname system = {};

	uname(&system);
	host_add(host, "rocemp", ROCEMP_VERSION);
	host_add(host, "module", file_word(xstrdup("/sys/module/rocemp/version")).text);
	host_add(host, "kernel", system.release);
	host_add(host, "machine", system.machine);
	host_add(host, "rdma_stack", host_has_vendor_stack() ? "a vendor's" : "the kernel's");
	host_add(host, "driver", nic->offloaded ? nic->driver : "Soft-RoCE");
	host_add(host, "pci_vendor", rdma_file(nic, "device/vendor").text);
	host_add(host, "pci_device", rdma_file(nic, "device/device").text);
	host_add(host, "firmware", rdma_file(nic, "fw_ver").text);
	host_add(host, "link_kind", nic->kind);
	host_add(host, "bond_mode", nic->bond.mode ?: "");
	json_set_count(host, "mtu", nic->mtu);
	return json_pack("{so s[] s[]}", "host", host, "checks", "trials");
}

/*
 * Gives what is to stand for @word, which then lacks its punctuation; or NULL. A device's name may
 * hold its MAC address or GUID.
 */
static const char *word_scrub(char *word, const struct nic *nic)
{
	for (size_t len = strlen(word); len; word[--len] = '\0') {
		struct addr addr;

		if (addr_parse(&addr, word))
			return "ADDRESS";
		if (!strcmp(word, nic->name) || !strcmp(word, nic->rdma_name))
			return "DEVICE";
		if (!strchr(":.", word[len - 1]))
			break;
	}
	return NULL;
}

static json_t *text_scrub(const char *text, const struct nic *nic)
{
	size_t size;
	char *clean;
	FILE *out = open_memstream(&clean, &size);
	json_t *value;

	while (out && *text) {
		size_t len = strcspn(text, WORD_ENDS) ?: 1;
		char *word = xasprintf("%.*s", (int)len, text);
		const char *substitute = word_scrub(word, nic);

		if (substitute)
			len = strlen(word);
		fprintf(out, "%.*s", (int)(substitute ? strlen(substitute) : len),
			substitute ?: text);
		text += len;
		free(word);
	}
	if (!out || fclose(out))
		return json_string("");
	value = text_json(clean);
	free(clean);
	return value;
}

void verify_report_add(json_t *page, const struct nic *nic, const char *check, const char *result,
		       const char *fmt, ...)
{
	struct error evidence;
	va_list args;

	va_start(args, fmt);
	vsnprintf(evidence.text, sizeof(evidence.text), fmt, args);
	va_end(args);
	json_array_append_new(json_object_get(page, "checks"),
			      json_pack("{ss ss so}", "check", check, "result", result, "evidence",
					text_scrub(evidence.text, nic)));
}

/* Within a fence, whatever a driver or another host has said stays text. */
static void print_block(const char *title, json_t *value, const struct column *columns)
{
	printf("\n## %s\n\n~~~\n", title);
	output(&(struct cli){}, value, columns);
	puts("~~~");
}

void verify_report_print(const struct cli *cli, json_t *page)
{
	static const struct column host[] = {
		{ "rocemp", "rocemp" },
		{ "module", "module" },
		{ "kernel", "kernel" },
		{ "machine", "machine" },
		{ "RDMA stack", "rdma_stack" },
		{ "driver", "driver" },
		{ "PCI ID", "pci_vendor:pci_device" },
		{ "firmware", "firmware" },
		{ "link kind", "link_kind" },
		{ "bond mode", "bond_mode" },
		{ "MTU", "mtu" },
		{},
	};
	static const struct column checks[] = {
		{ "CHECK", "check" },
		{ "RESULT", "result" },
		{ "EVIDENCE", "evidence" },
		{},
	};
	static const struct column trials[] = {
		{ "PLACED BY", "placed_by" },
		{ "LINKS", "links" },
		{ "MBIT/S", "mbit" },
		{},
	};

	if (cli->json) {
		output(cli, page, NULL);
		return;
	}
	puts("# rocemp verify");
	print_block("Host", json_object_get(page, "host"), host);
	print_block("Checks", json_object_get(page, "checks"), checks);
	if (json_array_size(json_object_get(page, "trials")))
		print_block("Trials", json_object_get(page, "trials"), trials);
}
