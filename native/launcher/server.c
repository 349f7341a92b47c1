#include "server.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __linux__
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#endif

#include "process.h"
#include "python.h"
#include "state.h"
#include "wire.h"

enum { LISTENER_FD = 3 };

#define MIX(hash, value) fnv1a(hash, &(value), sizeof(value))

static bool is_chosen(const char *way)
{
    const char *wanted = getenv("DELTABOX_SERVER");
    return wanted && strcmp(wanted, way) == 0;
}

#ifdef __linux__

bool server_forks(void)
{
    return !is_chosen("spawn");
}

static bool may_have_server(void)
{
    return true;
}

static uint64_t mix_in_confinement(uint64_t hash)
{
    static const char *const namespaces[] = {"/proc/self/ns/mnt", "/proc/self/ns/user",
                                             "/proc/self/ns/pid", "/proc/self/ns/net"};
    for (size_t i = 0; i < COUNT(namespaces); i++) {
        char name[64];
        ssize_t length = readlink(namespaces[i], name, sizeof name);
        hash = fnv1a(hash, name, length > 0 ? length : 0);
    }
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct capabilities[_LINUX_CAPABILITY_U32S_3] = {0};
    syscall(SYS_capget, &header, capabilities);
    hash = MIX(hash, capabilities);
    long limits[] = {prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0), prctl(PR_GET_SECCOMP, 0, 0, 0, 0)};
    return MIX(hash, limits);
}

#else

/* Not in a public header. With no operation, it gives 0 if the process has no sandbox. */
int sandbox_check(pid_t pid, const char *operation, int filter, ...);

bool server_forks(void)
{
    return false; /* forking Python is unsafe here */
}

/* Nothing tells one Seatbelt profile from another, so a caller that has any works by itself. */
static bool may_have_server(void)
{
    return sandbox_check(getpid(), NULL, 0) == 0;
}

/* Access to folders such as Documents is granted to the application that started a process. */
static uint64_t mix_in_confinement(uint64_t hash)
{
    static const char *const marks[] = {"__CFBundleIdentifier", "TERM_PROGRAM", "SSH_CONNECTION"};
    for (size_t i = 0; i < COUNT(marks); i++) {
        const char *value = getenv(marks[i]);
        hash = fnv1a(hash, value ? value : "", value ? strlen(value) + 1 : 1);
    }
    return hash;
}

#endif

/* A worker acts with the server's identity and limits, and sees the host as the server does. So
 * callers that differ in any of those get different servers. */
static uint64_t circumstances(const char *python)
{
    uint64_t hash = fnv1a(fnv1a(FNV_START, PROTOCOL, sizeof PROTOCOL), python, strlen(python));
    hash = mix_in_confinement(hash);

    static const int resources[] = {RLIMIT_NOFILE, RLIMIT_FSIZE, RLIMIT_AS,
                                    RLIMIT_DATA,   RLIMIT_NPROC, RLIMIT_CPU};
    for (size_t i = 0; i < COUNT(resources); i++) {
        struct rlimit limit = {0};
        getrlimit(resources[i], &limit);
        hash = MIX(hash, limit);
    }

    int group_count = getgroups(0, NULL);
    gid_t *groups = reallocate(NULL, group_count * sizeof *groups);
    if (getgroups(group_count, groups) == group_count)
        hash = fnv1a(hash, groups, group_count * sizeof *groups);

    long rest[] = {geteuid(), getegid(), getpriority(PRIO_PROCESS, 0), server_forks()};
    return MIX(hash, rest);
}

struct place {
    char *directory; /* NULL: there is to be no server */
    char *stem;
};

static struct place locate(const char *python, const char *role)
{
    char *state = state_directory();
    bool is_possible = server_forks() || strcmp(role, VERB_SERVER) == 0;
    if (is_chosen("0") || !state || !is_possible || !may_have_server())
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
    char *way = server_forks() ? "fork" : "spawn";
    exec_python(python, "deltabox.warm.server",
                (char *[]){(char *)role, format("%s.sock", path), way, NULL});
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
