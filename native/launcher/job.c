#include "job.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "process.h"
#include "relay.h"
#include "signals.h"
#include "terminal.h"

enum {
    DENIALS_PATIENCE_MS = 5000,
    CONTAINER_END_MS = 2000,
    MAX_SUPERVISOR_STOPS = 20, /* more can only be a command that keeps it from its work */
};

struct job {
    const struct job_request *request;
    pid_t supervisor; /* and so the command's process group */
    int channel;
    struct terminal terminal;
    int supervisor_stops;
    bool supervisor_lost;
};

static void order(const struct job *job, unsigned char byte)
{
    send_all(job->channel, &byte, 1);
}

static void carry_on(struct job *job)
{
    if (job->terminal.eager)
        terminal_lend(&job->terminal, job->supervisor);
    order(job, SIGCONT);
}

/* Stops this side too, so that the caller's shell sees a stopped job, and returns at `fg` or `bg`.
 * Returns false at once if there is no such shell: the kernel does not stop an orphaned group. */
static bool stop_self(pid_t target, int number)
{
    sigset_t resumed, before, pending;
    sigemptyset(&resumed);
    sigaddset(&resumed, SIGCONT);
    sigprocmask(SIG_BLOCK, &resumed, &before);
    signals_suffer(target, number);
    sigpending(&pending);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return sigismember(&pending, SIGCONT);
}

static void mirror_stop(struct job *job, int number)
{
    struct terminal *terminal = &job->terminal;
    bool wants_terminal = number == SIGTTIN || number == SIGTTOU;
    if (terminal->fd < 0 || (number == SIGSTOP && !terminal->lent))
        return; /* whoever stopped it will continue it */
    if (wants_terminal && (terminal->lent || terminal_lend(terminal, job->supervisor))) {
        order(job, SIGCONT);
        return;
    }
    /* The shell watches the caller, which the same Ctrl-Z has stopped, and may have continued the
     * group already: a stop now would outlast that. The session leader's group never stops. */
    if (!terminal->lent && !wants_terminal && job->request->parent >= 0 && getpgrp() != getsid(0))
        return;
    /* The terminal would have stopped the whole of this group, had the command been in it. */
    pid_t target = terminal->lent || wants_terminal ? 0 : getpid();
    terminal_reclaim(terminal);
    if (stop_self(target, wants_terminal ? number : SIGTSTP))
        return; /* the SIGCONT is handled as any other */
    if (wants_terminal)
        order(job, SIGHUP);
    carry_on(job);
}

static void handle_signal(struct job *job, int number)
{
    switch (number) {
    case SIGCHLD: { /* `kill -STOP 0` reaches the supervisor too */
        siginfo_t info = {0};
        if (waitid(P_PID, job->supervisor, &info, WSTOPPED | WNOHANG) == 0 && info.si_pid) {
            bool hopeless = ++job->supervisor_stops > MAX_SUPERVISOR_STOPS;
            kill(job->supervisor, hopeless ? SIGKILL : SIGCONT);
        }
        break;
    }
    case SIGCONT:
        carry_on(job);
        break;
    case SIGTTIN:
    case SIGTTOU: /* another program of the pipeline has stopped for want of the terminal */
        if (job->terminal.lent) {
            terminal_reclaim(&job->terminal);
            job->terminal.eager = false;
            kill(0, SIGCONT);
        } else {
            order(job, SIGTSTP);
        }
        break;
    case SIGINT:
    case SIGQUIT:
    case SIGTERM:
    case SIGHUP:
    case SIGUSR1:
    case SIGUSR2:
        if (job->request->parent < 0 || !job->request->foreground)
            order(job, number);
        break;
    default:
        order(job, number);
    }
}

/* Returns false if the supervisor died without a last report. */
static bool follow(struct job *job, struct report *report)
{
    static const int watched[] = {SIGINT,  SIGQUIT, SIGTERM, SIGHUP,  SIGUSR1, SIGUSR2,
                                  SIGTSTP, SIGCONT, SIGTTIN, SIGTTOU, SIGCHLD, SIGWINCH};
    struct pollfd sources[] = {
        {signals_watch(watched, COUNT(watched)), POLLIN, 0},
        {job->request->parent, POLLIN, 0},
        {job->channel, POLLIN, 0},
    };
    signals_restore_mask();
    for (;;) {
        if (poll(sources, COUNT(sources), -1) < 0)
            continue;
        for (struct signal_event event; sources[0].revents && signals_next(&event);)
            handle_signal(job, event.number);
        if (sources[1].revents) {
            unsigned char byte = ORDER_CANCEL;
            if (!read_all(sources[1].fd, &byte, 1))
                sources[1].fd = -1;
            order(job, byte);
        }
        if (!sources[2].revents)
            continue;
        if (!read_all(job->channel, report, sizeof *report))
            return false;
        if (report->kind == REPORT_ENDED)
            return true;
        if (report->kind == REPORT_STOPPED) {
            mirror_stop(job, WSTOPSIG(report->wait_status));
        } else {
            send_word(sources[1].fd, "started");
            sources[1].fd = -1;
        }
    }
}

static struct report supervised(struct job *job, const struct entry *entry)
{
    const struct job_request *request = job->request;
    struct report report = {.ending = NEVER_STARTED, .obstacle = entry_prepare(entry)};
    if (report.obstacle.doing)
        return report;

    int channel[2];
    make_socket_pair(channel);
    bool hand_over = job->terminal.eager && terminal_in_foreground(&job->terminal);
    prepare_to_sweep(entry);
    signals_block();
    job->supervisor = fork();
    if (job->supervisor == 0) {
        close(channel[0]);
        if (request->parent >= 0)
            close(request->parent);
        supervise(&(struct supervision){
            .entry = entry,
            .launcher = channel[1],
            .helper = request->helper,
            .timeout_ms = request->timeout_ms,
            .wait_for_go = hand_over,
            .detached = request->detached,
        });
    }
    if (job->supervisor < 0) {
        report.obstacle = (struct obstacle){"start a process", errno};
        return report;
    }
    close(channel[1]);
    job->channel = channel[0];
    setpgid(job->supervisor, job->supervisor);
    if (hand_over) {
        terminal_lend(&job->terminal, job->supervisor);
        order(job, ORDER_GO);
    }

    job->supervisor_lost = !follow(job, &report);
    if (job->supervisor_lost) {
        kill(-job->supervisor, SIGKILL);
        report = (struct report){.wait_status = SIGKILL};
    }
    terminal_reclaim(&job->terminal);
    kill(job->supervisor, SIGKILL); /* it has reported, and must not be left stopped */
    waitpid(job->supervisor, NULL, 0);
    if (job->supervisor_lost)
        sweep(entry);
    return report;
}

static struct outcome judge(const struct report *report)
{
    int wait_status = report->wait_status;
    struct outcome outcome = {
        .status = WIFEXITED(wait_status) ? WEXITSTATUS(wait_status)
                                         : STATUS_SIGNALLED + WTERMSIG(wait_status),
        .wait_status = wait_status,
        .ending = report->ending,
        .interrupted =
            report->interrupted && WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGINT,
    };
    if (report->ending == TIMED_OUT)
        outcome.status = STATUS_TIMEOUT;
    else if (report->ending == CANCELLED && outcome.status == 0) /* it did not finish its work */
        outcome.status = STATUS_SIGNALLED + SIGTERM;
    else if (report->ending == SESSION_STOPPED)
        outcome.failure = "the session was stopped while the command ran";
    else if (report->ending == HELPER_LOST)
        outcome.failure = "the session's helper was killed, which ended the command. "
                          "What it had written is kept, and the next command starts a new helper";
    else if (report->ending == NEVER_STARTED)
        outcome.failure =
            format("cannot %s: %s", report->obstacle.doing, strerror(report->obstacle.error));
    if (outcome.failure)
        outcome.status = STATUS_FAILED;
    return outcome;
}

/* Returns the denials, or NULL if there was no answer. Only a failure is answered, so a command
 * that succeeds does not wait for the helper. */
static char **tell_helper(int helper, const struct outcome *outcome)
{
    struct message message = message_new("end");
    message_add_number(&message, outcome->status);
    message_add_number(&message, outcome->ending);
    if (!message_send(helper, &message) || outcome->status == 0)
        return NULL;
    struct pollfd answer = {helper, POLLIN, 0};
    while (poll(&answer, 1, DENIALS_PATIENCE_MS) > 0 && message_receive(helper, &message))
        if (message_is(&message, "ended")) /* anything else is an order that came too late */
            return field_list(message.fields[1]);
    return NULL;
}

static void say_each(char **lines)
{
    for (; *lines; lines++)
        say("%s", *lines);
}

struct outcome run_job(const struct job_request *request)
{
    struct entry entry = entry_from_grant(request->grant);
    struct job job = {.request = request, .terminal.fd = -1};
    if (request->foreground) {
        say_each(entry.notices);
        job.terminal = terminal_open();
    }
    struct report report = {.wait_status = SIGKILL};
    if (entry.relayed)
        job.supervisor_lost = !relay(request, &report);
    else
        report = supervised(&job, &entry);
    if (job.supervisor_lost && entry.relayed) /* if the container has ended, the helper soon will */
        poll(&(struct pollfd){request->helper, POLLIN, 0}, 1, CONTAINER_END_MS);
    struct outcome outcome = judge(&report);
    static char *none[] = {NULL};
    char **denials = tell_helper(request->helper, &outcome);
    if (job.supervisor_lost && !denials) { /* it went with the helper's PID namespace */
        report.ending = HELPER_LOST;
        outcome = judge(&report);
        if (entry.relayed)
            outcome.failure = "the session's container or its helper was killed, which ended the "
                              "command. What it had written is kept, and the next command starts "
                              "them again";
    }
    outcome.denials = denials ? denials : none;
    if (request->foreground) {
        if (outcome.failure)
            say("%s", outcome.failure);
        say_each(outcome.denials);
    }
    return outcome;
}
