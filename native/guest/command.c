#include "command.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include "lanes.h"
#include "person.h"
#include "process.h"
#include "signals.h"

/* The process between PID 1 and a supervisor. It leads the command's session. */
struct keeper {
    int control, terminal;
    int launcher, helper; /* what the supervisor takes for those */
    pid_t supervisor;
    bool interactive;
};

static void resize(const struct keeper *self, const struct field *size)
{
    struct winsize window = {.ws_row = field_number(size[0]), .ws_col = field_number(size[1])};
    ioctl(self->terminal, TIOCSWINSZ, &window);
}

static void order(const struct keeper *self, unsigned char byte)
{
    send_all(self->launcher, &byte, 1);
}

static void send_report(const struct keeper *self, const struct report *report)
{
    struct message message = message_new("report");
    message_add_number(&message, report->kind);
    message_add_number(&message, report->wait_status);
    message_add_number(&message, report->ending);
    message_add_number(&message, report->interrupted);
    message_add(&message, report->obstacle.doing ? report->obstacle.doing : "");
    message_add_number(&message, report->obstacle.error);
    message_send(self->control, &message);
}

static bool hear_relay(const struct keeper *self)
{
    struct message message;
    if (!message_receive(self->control, &message)) {
        order(self, ORDER_CANCEL);
        return false;
    }
    if (message_is(&message, "order")) {
        order(self, field_number(message.fields[1]));
    } else if (!message_is(&message, "size")) {
        message_pass_on(self->helper, &message);
    } else {
        resize(self, message.fields + 1);
        if (!self->interactive)
            order(self, SIGWINCH);
    }
    message_free(&message);
    return true;
}

/* Returns false if the supervisor died without a last report. */
static bool follow(const struct keeper *self, struct report *report)
{
    static const int watched[] = {SIGCHLD};
    struct pollfd sources[] = {
        {self->control, POLLIN, 0},
        {self->helper, POLLIN, 0},
        {self->launcher, POLLIN, 0},
        {signals_watch(watched, COUNT(watched)), POLLIN, 0},
    };
    signals_unblock(SIGCHLD);
    for (struct message done;;) {
        if (poll(sources, COUNT(sources), -1) < 0)
            continue;
        for (struct signal_event event; sources[3].revents && signals_next(&event);)
            kill(self->supervisor, SIGCONT); /* `kill -STOP 0` reaches it too */
        if (sources[0].revents && !hear_relay(self))
            sources[0].fd = -1;
        if (sources[1].revents && message_receive(self->helper, &done)) {
            message_pass_on(self->control, &done);
            message_free(&done);
        }
        if (!sources[2].revents)
            continue;
        if (!read_all(self->launcher, report, sizeof *report))
            return false;
        if (report->kind == REPORT_ENDED)
            return true;
        send_report(self, report);
    }
}

static void start_supervisor(struct keeper *self, const struct entry *entry, const struct field *run)
{
    int launcher[2], helper[2];
    make_socket_pair(launcher);
    make_socket_pair(helper);
    prepare_to_sweep(entry);
    self->supervisor = fork();
    if (self->supervisor == 0) {
        close(launcher[0]);
        close(helper[0]);
        close(self->control);
        supervise(&(struct supervision){
            .entry = entry,
            .launcher = launcher[1],
            .helper = helper[1],
            .timeout_ms = field_number(run[RUN_LIMIT_MS]),
            .wait_for_go = true,
            .detached = field_number(run[RUN_DETACHED]),
        });
    }
    if (self->supervisor < 0)
        fail("start a process in the container");
    close(launcher[1]);
    close(helper[1]);
    self->launcher = launcher[0];
    self->helper = helper[0];
    setpgid(self->supervisor, self->supervisor);
    if (self->interactive)
        tcsetpgrp(self->terminal, self->supervisor);
    order(self, ORDER_GO);
}

/* The relay may ask how much of its input nobody has read. */
static void count_unread(const struct keeper *self)
{
    struct message message;
    while (message_receive(self->control, &message))
        if (message_is(&message, "unread")) {
            static char bytes[1 << 16];
            int64_t total = 0;
            for (ssize_t size; (size = read(STDIN_FILENO, bytes, sizeof bytes)) > 0;)
                total += size;
            message = message_new("unread");
            message_add_number(&message, total);
            message_send(self->control, &message);
        }
}

static _Noreturn void keep(struct keeper self)
{
    struct message run, grant;
    if (!message_receive(self.control, &run) || !message_receive(self.control, &grant))
        _exit(0);
    struct entry entry = entry_from_grant(&grant);
    entry.become = person_become;
    umask(field_number(run.fields[RUN_UMASK]));
    resize(&self, run.fields + RUN_ROWS);
    setsid();
    if (self.interactive)
        ioctl(self.terminal, TIOCSCTTY, 0);
    start_supervisor(&self, &entry, run.fields);

    struct report report;
    bool reported = follow(&self, &report);
    kill(reported ? self.supervisor : -self.supervisor, SIGKILL);
    waitpid(self.supervisor, NULL, 0);
    if (!reported) {
        sweep(&entry);
        report = (struct report){.kind = REPORT_ENDED, .wait_status = SIGKILL};
    }
    person_reclaim(false);
    send_report(&self, &report);
    count_unread(&self);
    _exit(0);
}

/* Each of these makes {PID 1's end, the command's end}. */
static bool open_terminal(int ends[2], bool interactive)
{
    struct termios modes;
    ends[0] = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (ends[0] < 0 || unlockpt(ends[0]) < 0 ||
        (ends[1] = open(ptsname(ends[0]), O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0 ||
        tcgetattr(ends[1], &modes) < 0)
        return false;
    modes.c_iflag |= IUTF8;
    if (!interactive) /* the caller's terminal stays as it is, and does this itself */
        modes.c_oflag &= ~OPOST;
    return tcsetattr(ends[1], TCSANOW, &modes) == 0;
}

static bool open_sockets(int ends[2])
{
    return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0;
}

static bool open_input(int ends[2], const int output[2], enum shape shape)
{
    int pipe_ends[2];
    if (shape & (INTERACTIVE | ONE_SOCKET))
        return (ends[0] = dup(output[0])) >= 0 && (ends[1] = dup(output[1])) >= 0;
    if (pipe2(pipe_ends, O_CLOEXEC) < 0)
        return false;
    ends[0] = pipe_ends[1];
    ends[1] = pipe_ends[0];
    return true;
}

static bool open_streams(int ends[RELAY_COUNT][2], enum shape shape)
{
    int *output = ends[RELAY_OUTPUT], *errors = ends[RELAY_ERRORS];
    return open_sockets(ends[RELAY_CONTROL]) &&
           (shape & OUTPUT_TERMINAL ? open_terminal(output, shape & INTERACTIVE)
            : shape & ONE_SOCKET    ? open_sockets(output)
                                    : pipe2(output, O_CLOEXEC) == 0) &&
           (shape & ERRORS_TERMINAL ? open_terminal(errors, false)
                                    : pipe2(errors, O_CLOEXEC) == 0) &&
           open_input(ends[RELAY_INPUT], output, shape);
}

static _Noreturn void become_keeper(int ends[RELAY_COUNT][2], enum shape shape)
{
    lanes_forget();
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        bool joined = fd == STDERR_FILENO && shape & ERRORS_WITH_OUTPUT;
        dup2(ends[joined ? RELAY_OUTPUT : RELAY_INPUT + fd][1], fd);
        person_give(fd); /* or /dev/stdout could not be opened */
    }
    for (int i = 0; i < RELAY_COUNT; i++) {
        close(ends[i][0]);
        if (i != RELAY_CONTROL)
            close(ends[i][1]);
    }
    keep((struct keeper){
        .control = ends[RELAY_CONTROL][1],
        .terminal = shape & OUTPUT_TERMINAL ? STDOUT_FILENO : STDERR_FILENO,
        .interactive = shape & INTERACTIVE,
    });
}

void command_start(uint32_t lane, enum shape shape)
{
    static const enum direction directions[] = {READS | WRITES, WRITES, READS, READS};
    int ends[RELAY_COUNT][2] = {{-1, -1}, {-1, -1}, {-1, -1}, {-1, -1}};
    pid_t keeper = open_streams(ends, shape) ? fork() : -1;
    if (keeper == 0)
        become_keeper(ends, shape);
    if (keeper < 0) {
        struct obstacle obstacle = {"start a process in the container", errno};
        struct report report = {REPORT_ENDED, .ending = NEVER_STARTED, .obstacle = obstacle};
        send_report(&(struct keeper){.control = ends[RELAY_CONTROL][1]}, &report);
    }
    for (int i = 0; i < RELAY_COUNT; i++) {
        close(ends[i][1]);
        lane_add(lane + i, ends[i][0], directions[i], keeper);
    }
    if (keeper < 0)
        lanes_outlive(keeper);
}
