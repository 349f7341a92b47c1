#include "server.h"

#ifdef __linux__

#include <fcntl.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "process.h"
#include "python.h"
#include "state.h"
#include "wire.h"

enum { LISTENER_FD = 3 };

#define MIX(hash, value) fnv1a(hash, &(value), sizeof(value))

/* A worker acts with the server's identity and limits, and sees the host as the server does. So
 * callers that differ in any of those get different servers. */
static uint64_t circumstances(const char *python)
{
    uint64_t hash = fnv1a(fnv1a(FNV_START, PROTOCOL, sizeof PROTOCOL), python, strlen(python));

    static const char *const namespaces[] = {"/proc/self/ns/mnt", "/proc/self/ns/user",
                                             "/proc/self/ns/pid", "/proc/self/ns/net"};
    for (size_t i = 0; i < COUNT(namespaces); i++) {
        char name[64];
        ssize_t length = readlink(namespaces[i], name, sizeof name);
        hash = fnv1a(hash, name, length > 0 ? length : 0);
    }
    static const int resources[] = {RLIMIT_NOFILE, RLIMIT_FSIZE, RLIMIT_AS,
                                    RLIMIT_DATA,   RLIMIT_NPROC, RLIMIT_CPU};
    for (size_t i = 0; i < COUNT(resources); i++) {
        struct rlimit limit = {0};
        getrlimit(resources[i], &limit);
        hash = MIX(hash, limit);
    }
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct capabilities[_LINUX_CAPABILITY_U32S_3] = {0};
    syscall(SYS_capget, &header, capabilities);
    hash = MIX(hash, capabilities);

    int group_count = getgroups(0, NULL);
    gid_t *groups = reallocate(NULL, group_count * sizeof *groups);
    if (getgroups(group_count, groups) == group_count)
        hash = fnv1a(hash, groups, group_count * sizeof *groups);

    long rest[] = {geteuid(), getegid(), getpriority(PRIO_PROCESS, 0),
                   prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0), prctl(PR_GET_SECCOMP, 0, 0, 0, 0)};
    return MIX(hash, rest);
}

struct place {
    char *directory; /* NULL: there is to be no server */
    char *stem;
};

static struct place locate(const char *python, const char *role)
{
    const char *wanted = getenv("DELTABOX_SERVER");
    char *state = state_directory();
    if ((wanted && strcmp(wanted, "0") == 0) || !state)
        return (struct place){0};
    static uint64_t key;
    if (!key)
        key = circumstances(python);
    return (struct place){format("%s/servers", state), format("%s-%016" PRIx64, role, key)};
}

static _Noreturn void become_server(const char *python, const char *role, struct place place,
                                    int listener)
{
    char *path = format("%s/%s", place.directory, place.stem);
    setsid();
    umask(077);
    int nothing = open("/dev/null", O_RDWR);
    int log = open(format("%s.log", path), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND, 0600);
    if (fork() != 0 || chdir("/") < 0 || nothing < 0)
        _exit(0);
    dup2(nothing, STDIN_FILENO);
    dup2(nothing, STDOUT_FILENO);
    dup2(log >= 0 ? log : nothing, STDERR_FILENO);
    dup2(listener, LISTENER_FD);
    fcntl(LISTENER_FD, F_SETFD, 0);
    close_on_exec_from(LISTENER_FD + 1);

    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    exec_python(python, "deltabox.warm.server",
                (char *[]){(char *)role, format("%s.sock", path), NULL});
}

/* The socket is bound here, so callers can queue on it while Python loads. */
static int connect_or_start(const char *python, const char *role, struct place place)
{
    char *name = format("%s.sock", place.stem);
    int connection = connect_to(place.directory, name);
    if (connection >= 0)
        return connection;

    mkdir(place.directory, 0700);
    int lock = open(place.directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock < 0)
        return -1;
    if (flock(lock, LOCK_EX) == 0 && (connection = connect_to(place.directory, name)) < 0) {
        int listener = listen_at(place.directory, name);
        if (listener >= 0) {
            pid_t pid = fork();
            if (pid == 0)
                become_server(python, role, place, listener);
            close(listener);
            if (pid > 0)
                waitpid(pid, NULL, 0);
            connection = connect_to(place.directory, name);
        }
    }
    flock(lock, LOCK_UN);
    close(lock);
    return connection;
}

int server_connect(const char *python, const char *role)
{
    struct place place = locate(python, role);
    return place.directory ? connect_or_start(python, role, place) : -1;
}

void server_prepare(const char *python, const char *role)
{
    struct place place = locate(python, role);
    if (!place.directory || access(format("%s/%s.sock", place.directory, place.stem), F_OK) == 0)
        return;
    int connection = connect_or_start(python, role, place);
    if (connection >= 0)
        close(connection);
}

#else /* Forking Python is unsafe on macOS. */

int server_connect(const char *python, const char *role)
{
    (void)python, (void)role;
    return -1;
}

void server_prepare(const char *python, const char *role)
{
    (void)python, (void)role;
}

#endif
