/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_LINUX_ETCD_CURL_H
#define ROCEMP_LINUX_ETCD_CURL_H

/*
 * libcurl brings thirty libraries, which would triple the time that every command takes to start.
 */

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>

#include "base/error.h"

#define CURL_FUNCTIONS(F)      \
	F(easy_init)           \
	F(easy_setopt)         \
	F(easy_getinfo)        \
	F(easy_strerror)       \
	F(easy_cleanup)        \
	F(multi_init)          \
	F(multi_setopt)        \
	F(multi_assign)        \
	F(multi_add_handle)    \
	F(multi_remove_handle) \
	F(multi_socket_action) \
	F(multi_info_read)     \
	F(multi_cleanup)       \
	F(slist_append)        \
	F(slist_free_all)

#define CURL_MEMBER(name) typeof(curl_##name) *name;

extern struct curl_functions {
	CURL_FUNCTIONS(CURL_MEMBER)
} curl;

/* Fills in curl. */
int curl_load(struct error *err);

#endif
