/* Finding all that a command started, with or without a PID namespace.
 *
 * On Linux the supervisor is a subreaper, so nothing leaves its subtree. macOS has no such thing:
 * there a process also counts if its sandbox has the command's mark, which none can shed.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "signals.h"

struct census {
    size_t alive;   /* zombies do not count */
    size_t running; /* alive and not stopped */
};

/* Makes this process the keeper of what it starts, with these arguments. */
void descendants_adopt(char **argv);

/* Whether the terminal sent a signal. No descendant can imitate that. */
bool is_from_terminal(struct signal_event event);

/* Sends a signal (0: none) to each, and counts them as they were before it. */
struct census descendants_signal(int number);

/* The same with SIGSTOP, to be repeated while any is running. The caller of vfork cannot stop until
 * its child has called exec, so such a child is let run for this round. */
struct census descendants_stop(void);

/* From now on, in a session's PID namespace, act on the descendants of its init instead. Those
 * are what killed supervisors have left: every other process lies under a living one. */
void descendants_choose_orphans(void);

/* Whether any is left. Costs one system call on Linux. */
bool descendants_remain(void);
