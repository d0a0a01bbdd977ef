// SPDX-License-Identifier: GPL-2.0-only
#include "linux/etcd_curl.h"

#include <dlfcn.h>
#include <stdbool.h>

#define CURL_FIND(name) found = found && (curl.name = dlsym(library, "curl_" #name));

struct curl_functions curl;

int curl_load(struct error *err)
{
	void *library = dlopen("libcurl.so.4", RTLD_NOW);
	bool found = library;

	CURL_FUNCTIONS(CURL_FIND)
	return found ? 0 : error_set(err, "--etcd needs libcurl: %s; install libcurl4", dlerror());
}
