#include "entry.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#ifdef __linux__
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#endif

#include "process.h"

enum grant_field {
    GRANT_ID = 1,
    GRANT_NOTICES,
    GRANT_DIRECTORY,
    GRANT_ARGV,
    GRANT_ENVIRONMENT,
    GRANT_NAMESPACE_COUNT, /* their descriptors come first, and then the ruleset's, if any */
    GRANT_RLIMITS,
    GRANT_SECCOMP,
    GRANT_STREAM_READ,
    GRANT_STREAM_WRITE,
    GRANT_FD_COUNT,
    GRANT_RELAYED,
    GRANT_WRAPPER_WORDS,
};

static const struct obstacle NONE = {0};

static struct obstacle obstacle(const char *doing)
{
    return (struct obstacle){doing, errno};
}

struct entry entry_from_grant(const struct message *grant)
{
    const struct field *fields = grant->fields;
    size_t namespace_count = field_number(fields[GRANT_NAMESPACE_COUNT]);
    bool relayed = field_number(fields[GRANT_RELAYED]);
    if ((!relayed && grant->fd_count != (size_t)field_number(fields[GRANT_FD_COUNT])) ||
        namespace_count > grant->fd_count || !fields[GRANT_ARGV].size) {
        errno = EPROTO;
        fail("receive the sandbox");
    }
    return (struct entry){
        .notices = field_list(fields[GRANT_NOTICES]),
        .directory = fields[GRANT_DIRECTORY].bytes,
        .argv = field_list(fields[GRANT_ARGV]),
        .wrapper_words = field_number(fields[GRANT_WRAPPER_WORDS]),
        .environment = field_list(fields[GRANT_ENVIRONMENT]),
        .rlimits = field_list(fields[GRANT_RLIMITS]),
        .seccomp = fields[GRANT_SECCOMP],
        .ruleset = grant->fd_count > namespace_count ? grant->fds[namespace_count] : -1,
        .stream_read = field_number(fields[GRANT_STREAM_READ]),
        .stream_write = field_number(fields[GRANT_STREAM_WRITE]),
        .namespaces = grant->fds,
        .namespace_count = namespace_count,
        .relayed = relayed,
    };
}

void entry_close(const struct entry *entry)
{
    for (size_t i = 0; i < entry->namespace_count; i++)
        close(entry->namespaces[i]);
    if (entry->ruleset >= 0)
        close(entry->ruleset);
}

#ifdef __linux__

/* Spelled out, because the headers of the oldest supported systems predate Landlock. */
enum { LANDLOCK_ADD_RULE = 445, LANDLOCK_RESTRICT_SELF = 446, RULE_PATH_BENEATH = 1 };
struct __attribute__((packed)) path_beneath {
    uint64_t allowed_access;
    int32_t parent_fd;
};
#define NAMESPACE_TYPE _IO(0xb7, 0x3)

static struct obstacle join(const struct entry *entry, bool before_fork)
{
    for (size_t i = 0; i < entry->namespace_count; i++) {
        int type = ioctl(entry->namespaces[i], NAMESPACE_TYPE);
        bool early = type == CLONE_NEWUSER || type == CLONE_NEWPID;
        if (early == before_fork && setns(entry->namespaces[i], 0) < 0)
            return obstacle("join the session's namespaces");
    }
    return NONE;
}

static bool drop_capabilities(void)
{
    /* no_new_privs makes the bounding set moot. It is emptied as well for root, whose every exec
     * asks for all of it. That takes a twentieth of a short command's time. */
    if (geteuid() == 0)
        for (int capability = 0; prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0; capability++)
            ;
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capset, &header, none) == 0;
}

/* Lets the command open /dev/stdout and its kin when they lead to a file outside the sandbox. */
static void allow_streams(const struct entry *entry)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        struct stat status;
        if (fstat(fd, &status) < 0 || !(S_ISREG(status.st_mode) || S_ISCHR(status.st_mode)))
            continue;
        int access = fcntl(fd, F_GETFL) & O_ACCMODE;
        struct path_beneath rule = {
            .allowed_access = (access != O_WRONLY ? entry->stream_read : 0) |
                              (access != O_RDONLY ? entry->stream_write : 0),
            .parent_fd = fd,
        };
        syscall(LANDLOCK_ADD_RULE, entry->ruleset, RULE_PATH_BENEATH, &rule, 0);
    }
}

static struct obstacle confine(const struct entry *entry)
{
    if (entry->become)
        return entry->become() ? NONE : obstacle("become the session's user");
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || !drop_capabilities())
        return obstacle("drop privileges");
    if (entry->ruleset >= 0) {
        allow_streams(entry);
        if (syscall(LANDLOCK_RESTRICT_SELF, entry->ruleset, 0) < 0)
            return obstacle("apply the Landlock rules");
    }
    if (entry->seccomp.size) {
        struct sock_fprog program = {
            .len = entry->seccomp.size / sizeof(struct sock_filter),
            .filter = (void *)entry->seccomp.bytes,
        };
        if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &program))
            return obstacle("load the seccomp filter");
    }
    return NONE;
}

#else /* Seatbelt is applied by the wrapper at the front of argv. */

static struct obstacle join(const struct entry *entry, bool before_fork)
{
    (void)entry, (void)before_fork;
    return NONE;
}

static struct obstacle confine(const struct entry *entry)
{
    (void)entry;
    return NONE;
}

#endif

struct obstacle entry_prepare(const struct entry *entry)
{
    struct obstacle failure = join(entry, true);
#ifdef __linux__
    /* Its children hold the caller's whole environment, where commands can see them in /proc. */
    if (!failure.doing && prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return obstacle("hide the caller's environment");
#endif
    return failure;
}

struct obstacle entry_join(const struct entry *entry)
{
    return join(entry, false);
}

static bool set_limits(char **pairs)
{
    for (; pairs[0] && pairs[1]; pairs += 2) {
        int resource = atoi(pairs[0]);
        rlim_t value = strtoull(pairs[1], NULL, 10);
        struct rlimit limit;
        if (getrlimit(resource, &limit) < 0)
            return false;
        limit.rlim_cur = limit.rlim_max = value < limit.rlim_max ? value : limit.rlim_max;
        if (setrlimit(resource, &limit) < 0)
            return false;
    }
    return true;
}

/* execvp says EACCES if any directory of PATH is closed to it, where a shell says "not found". */
static bool is_on_path(const char *name)
{
    for (const char *path = getenv("PATH"); path;) {
        int length = strcspn(path, ":");
        char candidate[PATH_MAX];
        struct stat status;
        snprintf(candidate, sizeof candidate, "%.*s%s%s", length, path, length ? "/" : "", name);
        if (stat(candidate, &status) == 0 && !S_ISDIR(status.st_mode))
            return true;
        path = path[length] ? path + length + 1 : NULL;
    }
    return false;
}

/* Whether a name leads to a program. If not, errno says why. */
static bool is_there(const char *name)
{
    if (strchr(name, '/'))
        return access(name, X_OK) == 0;
    bool found = !getenv("PATH") || is_on_path(name); /* without one, the shell has its own */
    errno = ENOENT;
    return found;
}

struct obstacle entry_execute(const struct entry *entry)
{
    if (chdir(entry->directory) < 0)
        return obstacle("enter the working directory in the session");
    close_on_exec_from(STDERR_FILENO + 1);
    if (!set_limits(entry->rlimits))
        return obstacle("set the policy's limits");
    struct obstacle failure = confine(entry);
    if (failure.doing)
        return failure;

    const char *name = entry->argv[entry->wrapper_words];
    environ = entry->environment;
    /* A wrapper would start, and so pass for the command. */
    if (!entry->wrapper_words || is_there(name)) {
        name = entry->argv[0];
        execvp(name, entry->argv);
    }
    int error = errno;
    if (!strchr(name, '/') && (error == ENOENT || error == EACCES) && !is_on_path(name)) {
        say("%s: command not found", name);
        return (struct obstacle){.error = ENOENT};
    }
    say("%s: %s", name, strerror(error));
    return (struct obstacle){.error = error};
}
