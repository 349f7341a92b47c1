/* Carrying out the steps of linux/mounts.py, and making the result the root. */
#pragma once

#include "channel.h"

/* A detached /proc. It fails where parts of the host's are covered up, as in most containers. */
int new_proc(void);

/* Descriptors that steps draw on. The first root has `proc`. A later one has the mount namespaces
 * of the first and of itself, for its "kept" steps. */
struct sources {
    int proc, first_root, own_root;
};

void become_root(struct request *steps, struct sources sources);
