/* PID 1 of a session. It builds the sandbox, then keeps it alive and reaps its orphans.
 *
 *   init NETWORK [MOUNTPOINT FUSE-OPTIONS]       NETWORK is "own" or "host"
 *   init beside                                  build one more root for a running init, and exit
 *
 * It decides nothing: deltabox_isolation/linux/init.py says what to build. It first sends its
 * pidfd, its namespaces and the FUSE device, and then answers requests. It ends when the helper's
 * end of the channel closes, and the kernel then kills every process of the session.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "channel.h"
#include "mounting.h"

/* Spelled out, because the headers of the oldest supported systems predate them. */
enum { PIDFD_OPEN = 434, CLOSE_RANGE = 436, OPENAT2, LANDLOCK_CREATE_RULESET = 444, LANDLOCK_ADD_RULE };
enum { RULE_PATH_BENEATH = 1, RESOLVE_NO_SYMLINKS = 4 };
enum { RUNNING_USER = 1, RUNNING_ROOT }; /* for "beside", the descriptors of those namespaces */
struct __attribute__((packed)) path_beneath {
    uint64_t allowed_access;
    int32_t parent_fd;
};

static void write_file(const char *path, const char *text)
{
    int fd = must(open(path, O_WRONLY));
    must(write(fd, text, strlen(text)));
    close(fd);
}

static void map_to_itself(const char *path, unsigned id)
{
    char line[32];
    snprintf(line, sizeof line, "%u %u 1", id, id);
    write_file(path, line);
}

/* Some hosts create namespaces but grant no rights in them. That shows here. */
static void claim_namespaces(uid_t user, gid_t group)
{
    must(prctl(PR_SET_DUMPABLE, 1, 0, 0, 0)); /* or the files below belong to root */
    write_file("/proc/self/setgroups", "deny");
    map_to_itself("/proc/self/uid_map", user);
    map_to_itself("/proc/self/gid_map", group);
    /* Private: a mount that the host made later would arrive here writable. */
    must(mount("", "/", "", MS_REC | MS_PRIVATE, NULL));
}

static void enclose_namespaces(bool own_network)
{
    static const char *const paths[] = {"/proc/self/ns/user", "/proc/self/ns/mnt",
                                        "/proc/self/ns/ipc", "/proc/self/ns/pid"};
    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++)
        enclose(must(open(paths[i], O_RDONLY)));
    if (own_network)
        enclose(must(open("/proc/self/ns/net", O_RDONLY)));
}

static void raise_loopback(void)
{
    int control = must(socket(AF_INET, SOCK_DGRAM, 0));
    must(ioctl(control, SIOCSIFFLAGS, &(struct ifreq){.ifr_name = "lo", .ifr_flags = IFF_UP}));
    close(control);
}

/* The kernel wants the device opened in the user namespace that mounts it. */
static int mount_fuse(const char *mountpoint, const char *wanted)
{
    begin(OPENING_FUSE, 0);
    int device = must(open("/dev/fuse", O_RDWR));
    begin(MOUNTING_FUSE, 0);
    char *options;
    must(asprintf(&options, "fd=%d,rootmode=40000,user_id=%u,group_id=%u,%s", device, geteuid(),
                  getegid(), wanted));
    must(mount("deltabox", mountpoint, "fuse.deltabox", MS_NOSUID | MS_NODEV | MS_NOATIME, options));
    free(options);
    return device;
}

/* Landlock's rules name inodes, some of which can be reached from the new root alone. */
static void enclose_ruleset(struct request *request)
{
    uint64_t handled = number(request), scopes = number(request), for_files = number(request);
    /* Older kernels accept the longer structure as long as the fields they lack are zero. */
    uint64_t attributes[] = {handled, 0, scopes};
    int ruleset = must(syscall(LANDLOCK_CREATE_RULESET, attributes, sizeof attributes, 0));
    while (request->next < request->end) {
        struct path_beneath rule = {.parent_fd = open(word(request), O_PATH | O_NOFOLLOW)};
        rule.allowed_access = number(request) & handled;
        if (rule.parent_fd < 0) /* a rule only ever grants, so leaving one out is safe */
            continue;
        struct stat status;
        must(fstat(rule.parent_fd, &status));
        if (!S_ISDIR(status.st_mode))
            rule.allowed_access &= for_files;
        if (rule.allowed_access && !S_ISLNK(status.st_mode))
            must(syscall(LANDLOCK_ADD_RULE, ruleset, RULE_PATH_BENEATH, &rule, 0));
        close(rule.parent_fd);
    }
    enclose(ruleset);
}

/* No filter confines this process, so commands must not be able to trace it. */
static void give_up_powers(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    must(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    must(syscall(SYS_capset, &header, none));
    must(prctl(PR_SET_DUMPABLE, 0, 0, 0, 0));
}

static void build(struct request *request, struct sources sources)
{
    become_root(request, sources); /* which waits for FUSE to be served */
    if (request->next < request->end)
        enclose_ruleset(request);
    give_up_powers();
    answer_done();
}

static void hand_over(int fd)
{
    if (fd < 0) {
        answer_failed(HANDING_OVER);
        return;
    }
    enclose(fd);
    answer_done();
}

/* Only a process in the network namespace can make a socket that belongs to it. */
static void make_socket(int family)
{
    hand_over(socket(family, SOCK_STREAM, 0));
}

/* Gives the helper a way into the view. A command may have put a link on the path. */
static void open_path(const char *path)
{
    uint64_t how[] = {O_PATH | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS};
    hand_over(syscall(OPENAT2, AT_FDCWD, path, how, sizeof how));
}

/* The running init has left the host's tree for good, so a wider root takes another process. */
static int build_beside(void)
{
    begin(BUILDING, 0);
    struct request request = receive();
    word(&request);
    must(setns(RUNNING_USER, CLONE_NEWUSER));
    must(unshare(CLONE_NEWNS));
    must(mount("", "/", "", MS_REC | MS_PRIVATE, NULL));
    int own = must(open("/proc/self/ns/mnt", O_RDONLY));
    enclose(own);
    build(&request, (struct sources){.first_root = RUNNING_ROOT, .own_root = own});
    free(request.start);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc != 2 && argc != 4)
        return 2;
    if (strcmp(argv[1], "beside") == 0)
        return build_beside();
    bool own_network = strcmp(argv[1], "own") == 0;
    uid_t user = geteuid();
    gid_t group = getegid();
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    signal(SIGCHLD, SIG_IGN); /* the kernel then reaps orphans for us */

    begin(CREATING, 0);
    must(syscall(CLOSE_RANGE, STDERR_FILENO + 1, ~0U, 0));
    unsigned long flags = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWPID |
                          (own_network ? CLONE_NEWNET : 0);
    if (must(syscall(SYS_clone, flags | CLONE_PARENT | SIGCHLD, NULL, NULL, NULL, NULL)))
        _exit(0);

    begin(CLAIMING, 0);
    enclose(must(syscall(PIDFD_OPEN, 1, 0)));
    setsid();
    claim_namespaces(user, group);
    int proc = new_proc();
    begin(BUILDING, 0);
    enclose_namespaces(own_network);
    if (own_network)
        raise_loopback();
    if (argc == 4)
        enclose(mount_fuse(argv[2], argv[3]));
    answer_done();

    for (;;) {
        begin(BUILDING, 0);
        struct request request = receive();
        const char *kind = word(&request);
        if (strcmp(kind, "socket") == 0)
            make_socket(number(&request));
        else if (strcmp(kind, "open") == 0)
            open_path(word(&request));
        else
            build(&request, (struct sources){.proc = proc});
        free(request.start);
    }
}
