/* Finding things in the state directory, under the names that deltabox/state/layout.py gives. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* NULL if it takes more than the environment to tell, or unless it is this user's and has this
 * release's format. Python creates and migrates it, after it has checked the place. */
char *state_directory(void);

#define FNV_START UINT64_C(0xcbf29ce484222325)
uint64_t fnv1a(uint64_t hash, const void *bytes, size_t size);

/* Both return -1 on failure. A directory's path may be longer than a socket address. A listener
 * that another user owns is refused, since the caller's streams and environment would go to it. */
int connect_to(const char *directory, const char *name);
int listen_at(const char *directory, const char *name);
