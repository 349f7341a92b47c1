/* Carrying out the steps of linux/mounts.py, and making the result the root. */
#pragma once

#include "channel.h"

/* A detached /proc. It fails where parts of the host's are covered up, as in most containers. */
int new_proc(void);

void become_root(struct request *steps, int proc);
