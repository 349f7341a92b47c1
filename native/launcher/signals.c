#include "signals.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "process.h"

static int events[2] = {-1, -1};
static const int *watched;
static size_t watched_count;
static sigset_t caught, first_mask;
static bool have_first_mask;

static void record(int number, siginfo_t *info, void *context)
{
    (void)context;
    int saved = errno;
    struct signal_event event = {number, info->si_code, info->si_pid};
    ssize_t written = write(events[1], &event, sizeof event);
    (void)written; /* a full pipe already holds thousands of signals */
    errno = saved;
}

void signals_block(void)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, have_first_mask ? NULL : &first_mask);
    have_first_mask = true;
}

int signals_watch(const int *numbers, size_t count)
{
    make_pipe(events);
    fcntl(events[0], F_SETFL, O_NONBLOCK);
    fcntl(events[1], F_SETFL, O_NONBLOCK);
    watched = numbers;
    watched_count = count;
    sigemptyset(&caught);

    struct sigaction action = {.sa_sigaction = record, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigfillset(&action.sa_mask); /* or a SIGCONT could be recorded before the stop that it ends */
    for (size_t i = 0; i < count; i++) {
        struct sigaction before;
        sigaction(numbers[i], &action, &before);
        if (before.sa_handler == SIG_IGN && numbers[i] != SIGCHLD)
            sigaction(numbers[i], &before, NULL);
        else
            sigaddset(&caught, numbers[i]);
    }
    return events[0];
}

void signals_unblock(int number)
{
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    sigprocmask(SIG_UNBLOCK, &one, NULL);
}

bool signals_next(struct signal_event *event)
{
    return read(events[0], event, sizeof *event) == sizeof *event;
}

void signals_restore_mask(void)
{
    if (have_first_mask)
        sigprocmask(SIG_SETMASK, &first_mask, NULL);
}

void signals_reset(void)
{
    for (size_t i = 0; i < watched_count; i++)
        if (sigismember(&caught, watched[i]))
            signal(watched[i], SIG_DFL);
    signals_restore_mask();
}

void signals_suffer(int target, int number)
{
    struct sigaction usual = {.sa_handler = SIG_DFL}, before;
    sigaction(number, &usual, &before);
    signals_unblock(number);
    kill(target, number);
    sigaction(number, &before, NULL);
}

void signals_pass_on_interrupt(void)
{
    if (getsid(0) != getpid())
        signals_suffer(0, SIGINT);
}
