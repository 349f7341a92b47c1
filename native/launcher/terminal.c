#include "terminal.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

struct terminal terminal_open(void)
{
    /* tcgetpgrp answers only for the controlling terminal. */
    if (tcgetpgrp(STDIN_FILENO) >= 0 && tcgetpgrp(STDOUT_FILENO) >= 0)
        return (struct terminal){.fd = STDIN_FILENO, .eager = true};
    return (struct terminal){.fd = open("/dev/tty", O_RDWR | O_NONBLOCK | O_CLOEXEC)};
}

bool terminal_in_foreground(const struct terminal *terminal)
{
    return terminal->fd >= 0 && tcgetpgrp(terminal->fd) == getpgrp();
}

/* From the background, changing a terminal raises SIGTTOU unless that is blocked. */
static bool switch_to(int fd, pid_t group, const struct termios *modes)
{
    sigset_t output, before;
    sigemptyset(&output);
    sigaddset(&output, SIGTTOU);
    sigprocmask(SIG_BLOCK, &output, &before);
    bool switched = tcsetpgrp(fd, group) == 0;
    if (switched && modes)
        tcsetattr(fd, TCSANOW, modes);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return switched;
}

bool terminal_lend(struct terminal *terminal, pid_t group)
{
    if (!terminal_in_foreground(terminal) || tcgetattr(terminal->fd, &terminal->own_modes) < 0)
        return false;
    const struct termios *modes =
        terminal->have_borrowers_modes ? &terminal->borrowers_modes : NULL;
    bool returned = terminal->borrower > 0 && switch_to(terminal->fd, terminal->borrower, modes);
    terminal->lent = returned || switch_to(terminal->fd, group, modes);
    return terminal->lent;
}

void terminal_reclaim(struct terminal *terminal)
{
    if (!terminal->lent)
        return;
    terminal->lent = false;
    terminal->borrower = tcgetpgrp(terminal->fd);
    terminal->have_borrowers_modes = tcgetattr(terminal->fd, &terminal->borrowers_modes) == 0;
    switch_to(terminal->fd, getpgrp(), &terminal->own_modes);
}
