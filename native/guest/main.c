/* PID 1 of a session's container. It needs nothing of the image, not even a C library.
 *
 * The engine's attached standard input and output lead to the session's helper, and carry every
 * command and connection. When the input ends, so does the container.
 *
 * Under those names it is also the container's `deltabox` and `sudo`.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "command.h"
#include "inside.h"
#include "lanes.h"
#include "person.h"
#include "process.h"
#include "signals.h"

static int signals;

union address {
    struct sockaddr any;
    struct sockaddr_in four;
    struct sockaddr_in6 six;
    struct sockaddr_un path;
};

/* A path, or a numeric address and a port. */
static int open_socket(const char *where, int port, bool listens)
{
    union address address = {.four = {.sin_family = AF_INET, .sin_port = htons(port)}};
    if (*where == '/') {
        address.path = (struct sockaddr_un){.sun_family = AF_UNIX};
        strncpy(address.path.sun_path, where, sizeof address.path.sun_path - 1);
    } else if (inet_pton(AF_INET, where, &address.four.sin_addr) != 1) {
        address.six = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port)};
        inet_pton(AF_INET6, where, &address.six.sin6_addr);
    }
    int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    /* A server that has stopped accepting must not hold up the whole session. */
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_usec = 100000},
               sizeof(struct timeval));
    socklen_t size = sizeof address.path; /* the longest */
    if (listens ? bind(fd, &address.any, size) == 0 && listen(fd, SOMAXCONN) == 0
                : connect(fd, &address.any, size) == 0)
        return fd;
    int error = errno;
    close(fd);
    errno = error;
    return -1;
}

static bool make_link(char *path, const char *target)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0755);
    }
    unlink(path);
    return symlink(target, path) == 0 || errno == EEXIST;
}

static bool listen_at(const char *where, int port, uint32_t number)
{
    mode_t mask = umask(0);
    int fd = open_socket(where, port, true);
    umask(mask);
    if (fd >= 0)
        listener_add(fd, number);
    return fd >= 0 || strchr(where, ':'); /* it may have no IPv6 */
}

/* Takes triples of words, as container/sandbox.py lists them. The answer is a list: what could
 * not be done, if anything, and then the image's environment. */
static void set_up(char **words)
{
    const char *trouble = "";
    for (; words[0] && words[1] && words[2]; words += 3) {
        if (strcmp(words[0], "home") == 0) {
            person_find(words[1]);
        } else if (strcmp(words[0], "mount") == 0) {
            person_add_mount(words[1], atoi(words[2]));
        } else if (strcmp(words[0], "link") == 0) {
            if (!make_link(words[1], words[2]))
                trouble = format("make the socket %s: %s", words[1], strerror(errno));
        } else if (!listen_at(words[1], atoi(words[2]), atoi(words[0]))) {
            trouble = format("listen at %s:%s: %s", words[1], words[2], strerror(errno));
        }
    }
    char *shell = access("/bin/bash", X_OK) == 0 ? "/bin/bash" : "/bin/sh";
    setenv("SHELL", access(shell, X_OK) == 0 ? shell : "", 1);
    char *answer;
    size_t size;
    FILE *list = open_memstream(&answer, &size);
    fprintf(list, "%s%c", trouble, 0);
    for (char **variable = environ; *variable; variable++)
        fprintf(list, "%s%c", *variable, 0);
    fclose(list);
    send_frame(0, READY, answer, size);
    free(answer);
}

static void connect_lane(uint32_t lane, int port)
{
    /* A server that listens on "localhost" may have taken either address. */
    int fd = open_socket("127.0.0.1", port, false);
    if (fd >= 0 || (fd = open_socket("::1", port, false)) >= 0)
        lane_add(lane, fd, READS | WRITES, 0);
    else
        send_frame(lane, CLOSE, NULL, 0);
}

static void handle(struct frame frame, char *bytes)
{
    if (frame.kind == COMMAND)
        command_start(frame.lane, (unsigned char)*bytes);
    else if (frame.kind == CONNECT)
        connect_lane(frame.lane, atoi(bytes));
    else if (frame.kind == SETUP)
        set_up(field_list((struct field){bytes, frame.size}));
}

static _Noreturn void leave(void)
{
    if (getpid() == 1)
        kill(-1, SIGKILL);
    person_reclaim(true);
    _exit(0);
}

/* What `kill -9 -1` leaves of a command. Each death brings the next generation here. */
static void kill_orphans(void)
{
    FILE *children = fopen("/proc/thread-self/children", "re");
    for (pid_t pid; children && fscanf(children, "%d", &pid) == 1;)
        if (!lanes_belong_to(pid))
            kill(pid, SIGKILL);
    if (children)
        fclose(children);
}

static void on_signal(void)
{
    struct signalfd_siginfo info;
    /* The engine's `stop` comes from outside the PID namespace; a command's `kill 1` does not. */
    if (read(signals, &info, sizeof info) > 0 && info.ssi_signo == SIGTERM && !info.ssi_pid)
        leave();
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
        if (WIFSTOPPED(status)) { /* or it could not keep the time limit */
            kill(pid, SIGCONT);
            continue;
        }
        lanes_outlive(pid);
        if (WIFSIGNALED(status))
            kill_orphans();
    }
}

int main(int argc, char **argv)
{
    if (argc > 0 && strcmp(basename(argv[0]), "sudo") == 0)
        return sudo(argv);
    if (getuid() != geteuid())
        return STATUS_FAILED;
    if (argc > 0 && strcmp(basename(argv[0]), "deltabox") == 0)
        return run_inside("/run/deltabox/session", argv + 1);
    umask(022);
    signals_block();
    sigset_t heard;
    sigemptyset(&heard);
    sigaddset(&heard, SIGCHLD);
    sigaddset(&heard, SIGTERM);
    signals = signalfd(-1, &heard, SFD_CLOEXEC | SFD_NONBLOCK);
    lanes_serve(handle, signals, on_signal);
    leave();
}
