#include "relay.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#include "process.h"
#include "signals.h"

enum {
    ATOMIC_BYTES = 4096, /* what a writable pipe takes without blocking */
    RECHECK_MS = 100,    /* whether the terminal has become ours to read */
    DRAIN_MS = 1000,     /* for the output of a command that was cut off */
};

struct pump {
    int from, to; /* `from` is -1 once it is over */
    size_t start, end, most;
    char bytes[1 << 16];
};

struct relay {
    const struct job_request *request;
    int control, helper, parent;
    enum shape shape;
    bool typed_input, raw, stopping, ended;
    struct termios modes;
    int64_t give_up; /* when to stop waiting for output; 0: never */
    struct pump pumps[3];
};

static bool same_file(int one, int other, mode_t type)
{
    struct stat a, b;
    return fstat(one, &a) == 0 && fstat(other, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino && (!type || (a.st_mode & S_IFMT) == type);
}

static bool is_regular(int fd)
{
    return same_file(fd, fd, S_IFREG);
}

static enum shape find_shape(void)
{
    bool output = isatty(STDOUT_FILENO), joined = same_file(STDOUT_FILENO, STDERR_FILENO, 0);
    return (output && isatty(STDIN_FILENO) ? INTERACTIVE : 0) | (output ? OUTPUT_TERMINAL : 0) |
           (!output && isatty(STDERR_FILENO) ? ERRORS_TERMINAL : 0) |
           (joined ? ERRORS_WITH_OUTPUT : 0) |
           (same_file(STDIN_FILENO, STDOUT_FILENO, S_IFSOCK) ? ONE_SOCKET : 0);
}

static void add_size(const struct relay *self, struct message *message)
{
    struct winsize size = {0};
    ioctl(self->shape & OUTPUT_TERMINAL ? STDOUT_FILENO : STDERR_FILENO, TIOCGWINSZ, &size);
    message_add_number(message, size.ws_row);
    message_add_number(message, size.ws_col);
}

static void send_size(const struct relay *self)
{
    struct message message = message_new("size");
    add_size(self, &message);
    message_send(self->control, &message);
}

static void order(const struct relay *self, int number)
{
    struct message message = message_new("order");
    message_add_number(&message, number);
    message_send(self->control, &message);
}

static void send_command(const struct relay *self)
{
    unsigned char shape = self->shape;
    mode_t mask = umask(0);
    umask(mask);
    struct message run = message_new("run");
    message_add_number(&run, self->request->timeout_ms);
    message_add_number(&run, self->request->detached);
    message_add_number(&run, mask);
    add_size(self, &run);
    send_all(self->control, &shape, 1);
    message_send(self->control, &run);
    message_pass_on(self->control, self->request->grant);
}

static bool in_foreground(void)
{
    pid_t group = tcgetpgrp(STDIN_FILENO);
    return group < 0 || group == getpgrp();
}

static void set_raw(struct relay *self, bool raw)
{
    if (raw == self->raw || (raw && tcgetattr(STDIN_FILENO, &self->modes) < 0))
        return;
    struct termios modes = self->modes;
    if (raw)
        cfmakeraw(&modes);
    if (in_foreground())
        tcsetattr(STDIN_FILENO, TCSANOW, &modes);
    self->raw = raw;
    send_size(self);
}

/* What is typed may be meant for the shell, or for a pager later in the pipeline. */
static bool may_read_input(const struct relay *self)
{
    struct termios modes;
    if (!self->typed_input)
        return true;
    return in_foreground() &&
           (self->raw || (tcgetattr(STDIN_FILENO, &modes) == 0 && modes.c_lflag & ICANON));
}

static void end_pump(struct pump *pump)
{
    /* Closing a socket tells the command: of the end of its input, or that nobody reads. */
    close(pump->from == STDIN_FILENO ? pump->to : pump->from);
    pump->from = -1;
}

static void run_pump(struct pump *pump)
{
    ssize_t size;
    if (pump->start == pump->end) {
        size = read(pump->from, pump->bytes, sizeof pump->bytes);
        pump->start = 0;
        pump->end = size > 0 ? size : 0;
    } else {
        size_t left = pump->end - pump->start;
        size = write(pump->to, pump->bytes + pump->start, left < pump->most ? left : pump->most);
        pump->start += size > 0 ? size : 0;
    }
    if (size == 0 || (size < 0 && errno != EINTR && errno != EAGAIN))
        end_pump(pump);
}

/* Puts back what was read ahead from a file, as for `while read ...; done < list`. */
static void return_input(struct relay *self)
{
    struct pump *pump = &self->pumps[STDIN_FILENO];
    if (!is_regular(STDIN_FILENO) || lseek(STDIN_FILENO, 0, SEEK_CUR) <= 0)
        return;
    off_t unsent = pump->end - pump->start;
    if (pump->from >= 0)
        end_pump(pump);
    struct message answer;
    if (send_word(self->control, "unread") && message_receive(self->control, &answer))
        lseek(STDIN_FILENO, -(unsent + (uint32_t)field_number(answer.fields[1])), SEEK_CUR);
}

static void mirror_stop(struct relay *self)
{
    bool typed = self->raw;
    if (!typed && !self->stopping)
        return; /* whoever stopped it will continue it */
    self->stopping = false;
    set_raw(self, false);
    /* Untyped, the same Ctrl-Z has stopped a parent, whose shell may have continued it already. */
    if (!typed && self->parent >= 0 && getpgrp() != getsid(0))
        return;
    signals_suffer(typed ? 0 : getpid(), SIGTSTP);
    order(self, SIGCONT);
}

/* Commands can take the guest over, so nothing that it says is more than a claim about them. */
static void take_report(struct relay *self, const struct field *fields, struct report *report)
{
    int64_t kind = field_number(fields[REPORTED_KIND]);
    if (kind == REPORT_STOPPED) {
        mirror_stop(self);
    } else if (kind == REPORT_STARTED && self->request->detached) {
        send_word(self->parent, "started");
        self->parent = -1;
    } else if (kind == REPORT_ENDED) {
        *report = (struct report){
            .wait_status = field_number(fields[REPORTED_STATUS]) & 0xffff,
            .ending = (uint64_t)field_number(fields[REPORTED_ENDING]) % (NEVER_STARTED + 1),
            .interrupted = self->raw && field_number(fields[REPORTED_INTERRUPT]),
            .obstacle.doing = format("%.80s", fields[REPORTED_DOING].bytes),
            .obstacle.error = field_number(fields[REPORTED_ERROR]),
        };
        if (report->ending != ENDED_ITSELF)
            self->give_up = now_ms() + DRAIN_MS;
        self->ended = true;
        return_input(self);
        shutdown(self->control, SHUT_WR);
    }
}

static bool hear_guest(struct relay *self, struct report *report)
{
    struct message message;
    if (!message_receive(self->control, &message))
        return false;
    if (message_is(&message, "done"))
        send_word(self->helper, "done");
    else
        take_report(self, message.fields, report);
    message_free(&message);
    return true;
}

static bool hear_helper(struct relay *self)
{
    struct message message;
    if (!message_receive(self->helper, &message))
        return false;
    if (self->ended)
        self->give_up = now_ms();
    message_pass_on(self->control, &message);
    message_free(&message);
    return true;
}

static void pass_on(struct relay *self, int number)
{
    if (self->ended && number != SIGCONT)
        self->give_up = now_ms();
    order(self, number);
}

static void handle_signal(struct relay *self, int number)
{
    if (number == SIGWINCH) {
        send_size(self);
    } else if (number == SIGTSTP || number == SIGCONT) {
        self->stopping = number == SIGTSTP;
        order(self, number);
    } else if (number != SIGPIPE && (self->request->parent < 0 || !self->request->foreground)) {
        pass_on(self, number);
    }
}

static void hear_parent(struct relay *self)
{
    unsigned char byte = ORDER_CANCEL;
    if (!read_all(self->parent, &byte, 1))
        self->parent = -1;
    if (byte == SIGWINCH)
        send_size(self);
    else
        pass_on(self, byte);
}

/* select, because macOS cannot poll a terminal. */
struct waits {
    fd_set read, write;
    int count;
};

static void wait_for(struct waits *waits, fd_set *set, int fd)
{
    if (fd < 0)
        return;
    FD_SET(fd, set);
    waits->count = fd < waits->count ? waits->count : fd + 1;
}

static bool is_set(fd_set *set, int fd)
{
    return fd >= 0 && FD_ISSET(fd, set);
}

static bool is_pumping(const struct relay *self, const struct pump *pump)
{
    if (pump->from != STDIN_FILENO)
        return pump->from >= 0;
    return !self->ended && (pump->start < pump->end || may_read_input(self));
}

static bool is_over(const struct relay *self)
{
    bool drained = self->pumps[STDOUT_FILENO].from < 0 && self->pumps[STDERR_FILENO].from < 0;
    return self->ended && (drained || (self->give_up && now_ms() >= self->give_up));
}

static bool step(struct relay *self, int signals, struct report *report)
{
    if (self->shape & INTERACTIVE)
        set_raw(self, in_foreground());
    struct waits waits = {0};
    wait_for(&waits, &waits.read, signals);
    wait_for(&waits, &waits.read, self->helper);
    wait_for(&waits, &waits.read, self->parent);
    wait_for(&waits, &waits.read, self->ended ? -1 : self->control);
    for (struct pump *pump = self->pumps; pump < self->pumps + COUNT(self->pumps); pump++)
        if (is_pumping(self, pump)) {
            bool empty = pump->start == pump->end;
            wait_for(&waits, empty ? &waits.read : &waits.write, empty ? pump->from : pump->to);
        }
    struct timeval soon = {.tv_usec = RECHECK_MS * 1000};
    bool recheck = self->give_up || !may_read_input(self);
    if (select(waits.count, &waits.read, &waits.write, NULL, recheck ? &soon : NULL) <= 0)
        return true;

    for (struct signal_event event; is_set(&waits.read, signals) && signals_next(&event);)
        handle_signal(self, event.number);
    for (struct pump *pump = self->pumps; pump < self->pumps + COUNT(self->pumps); pump++)
        if ((is_set(&waits.read, pump->from) || is_set(&waits.write, pump->to)) &&
            is_pumping(self, pump))
            run_pump(pump);
    if (is_set(&waits.read, self->parent))
        hear_parent(self);
    if (is_set(&waits.read, self->control) && !hear_guest(self, report))
        return false;
    return !is_set(&waits.read, self->helper) || hear_helper(self);
}

bool relay(const struct job_request *request, struct report *report)
{
    static const int watched[] = {SIGINT,  SIGQUIT, SIGTERM, SIGHUP,   SIGUSR1,
                                  SIGUSR2, SIGTSTP, SIGCONT, SIGWINCH, SIGPIPE};
    static struct relay self;
    const int *fds = request->grant->fds;
    signals_block();
    int signals = signals_watch(watched, COUNT(watched));
    signals_restore_mask();
    if (request->grant->fd_count != RELAY_COUNT || signals >= FD_SETSIZE ||
        request->helper >= FD_SETSIZE || fds[RELAY_ERRORS] >= FD_SETSIZE) {
        errno = EMFILE;
        fail("reach the container");
    }
    self.request = request;
    self.control = fds[RELAY_CONTROL];
    self.helper = request->helper;
    self.parent = request->parent;
    self.shape = find_shape();
    self.typed_input = isatty(STDIN_FILENO);
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        struct pump *pump = &self.pumps[fd];
        int lane = fds[RELAY_INPUT + fd];
        fcntl(lane, F_SETFL, O_NONBLOCK);
        pump->from = fd == STDIN_FILENO ? fd : lane;
        pump->to = fd == STDIN_FILENO ? lane : fd;
        pump->most = fd == STDIN_FILENO || is_regular(fd) ? sizeof pump->bytes : ATOMIC_BYTES;
    }
    send_command(&self);
    while (!is_over(&self) && step(&self, signals, report))
        ;
    set_raw(&self, false);
    for (struct pump *pump = self.pumps; pump < self.pumps + COUNT(self.pumps); pump++)
        if (pump->from >= 0)
            end_pump(pump);
    close(self.control);
    return self.ended;
}
