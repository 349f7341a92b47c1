#include "supervisor.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "descendants.h"
#include "process.h"
#include "signals.h"

enum {
    GRACE_MS = 500,    /* from SIGTERM to SIGKILL: time for git and its like to drop their locks */
    GIVE_UP_MS = 5000, /* a process stuck in the kernel cannot be killed or stopped */
    RECHECK_MS = 10,
    DETACHED_RECHECK_MS = 1000,
};

struct supervisor {
    const struct supervision *terms;
    int signals;
    pid_t child; /* 0 once it has ended */
    int64_t deadline, paused_at;
    struct report report;
};

static void tell(const struct supervisor *self, struct report report)
{
    send_all(self->terms->launcher, &report, sizeof report);
}

static _Noreturn void finish(struct supervisor *self)
{
    self->report.kind = REPORT_ENDED;
    tell(self, self->report);
    _exit(0);
}

static __attribute__((noinline)) pid_t fork_command(const struct entry *entry, int obstacles)
{
#if defined(__linux__) && !defined(__SANITIZE_ADDRESS__)
    pid_t pid = vfork();
#else
    pid_t pid = fork();
#endif
    if (pid == 0) {
        signals_reset();
        struct obstacle obstacle = entry_execute(entry);
        if (write(obstacles, &obstacle, sizeof obstacle) < 0 || obstacle.doing)
            _exit(STATUS_FAILED);
        _exit(obstacle.error == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN);
    }
    return pid;
}

static struct obstacle start(struct supervisor *self)
{
    struct entry entry = *self->terms->entry;
    struct obstacle obstacle = entry_join(&entry);
    if (obstacle.doing)
        return obstacle;
    descendants_adopt(entry.argv);

    unsigned char go;
    if (self->terms->wait_for_go && !read_all(self->terms->launcher, &go, 1))
        _exit(0);
    int obstacles[2];
    make_pipe(obstacles);
    self->child = fork_command(&entry, obstacles[1]);
    if (self->child < 0)
        return (struct obstacle){"start a process", errno};
    close(obstacles[1]);
    if (read_all(obstacles[0], &obstacle, sizeof obstacle)) {
        waitpid(self->child, &self->report.wait_status, 0);
        self->child = 0;
    }
    close(obstacles[0]);
    entry_close(&entry);
    return obstacle;
}

static void reap(struct supervisor *self)
{
    for (struct signal_event event; signals_next(&event);)
        self->report.interrupted |= event.number == SIGINT && is_from_terminal(event);
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
        if (pid != self->child)
            continue;
        if (!WIFSTOPPED(status)) {
            self->report.wait_status = status;
            self->child = 0;
        } else if (!self->paused_at) {
            tell(self, (struct report){.kind = REPORT_STOPPED, .wait_status = status});
        }
    }
}

static void nap(struct supervisor *self)
{
    poll(&(struct pollfd){self->signals, POLLIN, 0}, 1, RECHECK_MS);
    reap(self);
}

static void deliver(struct supervisor *self, int number)
{
    if (!self->child || (number == SIGCONT && self->paused_at))
        return;
    if (number == SIGKILL || number == SIGSTOP) { /* this process must not get these */
        descendants_signal(number);
        return;
    }
    if (number == SIGUSR1 || number == SIGUSR2) { /* these would kill helpers that expect none */
        kill(self->child, number);
        return;
    }
    kill(0, number);
    if (getpgid(self->child) == self->child) /* as a shell with job control arranges */
        kill(-self->child, number);
}

static void pause_all(struct supervisor *self)
{
    int64_t started = now_ms();
    if (!self->paused_at)
        self->paused_at = started;
    while (descendants_stop().running) {
        if (now_ms() - started >= GIVE_UP_MS) {
            descendants_signal(SIGSTOP);
            break;
        }
        nap(self);
    }
    reap(self);
}

static void resume_all(struct supervisor *self)
{
    if (!self->paused_at)
        return;
    descendants_signal(SIGCONT);
    if (self->deadline)
        self->deadline += now_ms() - self->paused_at;
    self->paused_at = 0;
}

static enum ending obey_helper(struct supervisor *self)
{
    struct message order;
    if (!message_receive(self->terms->helper, &order))
        return HELPER_LOST;
    if (message_is(&order, "stop"))
        return SESSION_STOPPED;
    if (message_is(&order, "cancel"))
        return CANCELLED;
    if (message_is(&order, "pause"))
        pause_all(self);
    else
        resume_all(self);
    message_free(&order);
    send_word(self->terms->helper, "done");
    return ENDED_ITSELF;
}

static enum ending obey_launcher(struct supervisor *self)
{
    unsigned char order;
    if (!read_all(self->terms->launcher, &order, 1) || order == ORDER_CANCEL)
        return CANCELLED;
    deliver(self, order);
    return ENDED_ITSELF;
}

static enum ending watch(struct supervisor *self)
{
    enum ending ending = ENDED_ITSELF;
    while (!ending && (self->child || (self->terms->detached && descendants_remain()))) {
        int64_t wait = self->child ? INT32_MAX : DETACHED_RECHECK_MS;
        if (self->deadline && !self->paused_at) {
            int64_t left = self->deadline - now_ms();
            if (left <= 0)
                return TIMED_OUT;
            wait = left < wait ? left : wait;
        }
        struct pollfd sources[] = {
            {self->signals, POLLIN, 0},
            {self->terms->helper, POLLIN, 0},
            {self->terms->launcher, POLLIN, 0},
        };
        if (poll(sources, COUNT(sources), wait) != 0 && !sources[1].revents && !sources[2].revents)
            reap(self);
        else if (sources[1].revents)
            ending = obey_helper(self);
        else if (sources[2].revents)
            ending = obey_launcher(self);
    }
    return ending;
}

static void end_descendants(struct supervisor *self)
{
    if (!descendants_remain())
        return;
    descendants_signal(SIGTERM);
    descendants_signal(SIGCONT);
    int64_t started = now_ms();
    while ((self->child || descendants_remain()) && now_ms() - started < GIVE_UP_MS) {
        if (now_ms() - started >= GRACE_MS)
            descendants_signal(SIGKILL);
        nap(self);
    }
}

void supervise(const struct supervision *supervision)
{
    static const int watched[] = {SIGCHLD, SIGINT};
    struct supervisor self = {.terms = supervision, .report.wait_status = SIGKILL};
    if (setpgid(0, 0) < 0)
        fail("make a process group");
    self.signals = signals_watch(watched, COUNT(watched));

    self.report.obstacle = start(&self);
    if (self.report.obstacle.doing) {
        self.report.ending = NEVER_STARTED;
        finish(&self);
    }
    if (supervision->detached && self.child)
        tell(&self, (struct report){.kind = REPORT_STARTED});
    if (supervision->timeout_ms)
        self.deadline = now_ms() + supervision->timeout_ms;
    signals_unblock(SIGINT);
    signals_unblock(SIGCHLD);

    self.report.ending = watch(&self);
    end_descendants(&self);
    finish(&self);
}

static bool launcher_adopts;

void prepare_to_sweep(const struct entry *entry)
{
#ifdef __linux__
    /* A child from before, as `2> >(tee log)` leaves, could not be told from the command's. */
    launcher_adopts = !entry->namespace_count && !descendants_remain();
#endif
    if (launcher_adopts)
        descendants_adopt(entry->argv);
}

static void kill_until_none(void)
{
    int64_t started = now_ms();
    while (descendants_signal(SIGKILL).alive && now_ms() - started < GIVE_UP_MS)
        poll(NULL, 0, RECHECK_MS);
}

static bool was_left_alone(pid_t sweeper)
{
    int status = 0;
    waitpid(sweeper, &status, WUNTRACED);
    if (WIFSTOPPED(status)) {
        kill(sweeper, SIGKILL);
        waitpid(sweeper, NULL, 0);
    }
    return WIFEXITED(status);
}

void sweep(const struct entry *entry)
{
    if (launcher_adopts)
        kill_until_none();
    if (!entry->namespace_count)
        return;
    signals_block();
    for (int64_t started = now_ms(); now_ms() - started < GIVE_UP_MS;) {
        pid_t sweeper = fork(); /* it fails if the namespace has ended, and all in it */
        if (sweeper == 0) {
            descendants_choose_orphans();
            if (!entry_join(entry).doing)
                kill_until_none();
            _exit(0);
        }
        if (sweeper < 0 || was_left_alone(sweeper))
            break;
    }
    signals_restore_mask();
}
