/* Lending the controlling terminal to the command's process group, as a shell lends it to a job. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>
#include <termios.h>

struct terminal {
    int fd;    /* -1: there is none */
    bool lent; /* the command's side is in the foreground */
    /* Whether to lend it unasked. In a pipeline the other programs may need it (a pager does),
     * so there the command gets it only once it has stopped for want of it. */
    bool eager;
    pid_t borrower; /* the group that had it last: a shell in the session makes its own */
    bool have_borrowers_modes;
    struct termios own_modes, borrowers_modes;
};

struct terminal terminal_open(void);
bool terminal_in_foreground(const struct terminal *terminal);

/* Does nothing, and returns false, unless this process is in the foreground. */
bool terminal_lend(struct terminal *terminal, pid_t group);

/* Takes it back, with the modes that it was lent with. */
void terminal_reclaim(struct terminal *terminal);
