#include "mounting.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Spelled out, because the C library wraps these calls only from glibc 2.36. They have one number
 * on every architecture. */
enum { OPEN_TREE = 428, MOVE_MOUNT, FSOPEN, FSCONFIG, FSMOUNT, MOUNT_SETATTR = 442 };
enum { READ_ONLY = 0x1, NO_SUID = 0x2, NO_DEV = 0x4, NO_EXEC = 0x8 };
enum { TREE_CLONE = 0x1, RECURSIVE = 0x8000, BOTH_EMPTY_PATHS = 0x4 | 0x40, DETACH = 0x2 };
enum { CLOEXEC = 0x1, SET_STRING = 1, CREATE = 6 };

/* `Step` in linux/mounts.py, which explains the fields, and the mount that it made. */
struct step {
    const char *kind;
    char *source;
    uint64_t attributes;
    size_t base;
    char *way;
    bool is_dir, clear_way, seal;
    int mount;
};

static bool is(const struct step *step, const char *kind)
{
    return strcmp(step->kind, kind) == 0;
}

static void restrict_mount(int mount, uint64_t attributes, int flags)
{
    uint64_t change[4] = {attributes};
    must(syscall(MOUNT_SETATTR, mount, "", AT_EMPTY_PATH | flags, change, sizeof change));
}

static int new_filesystem(const char *type, char *options, uint64_t attributes)
{
    int context = must(syscall(FSOPEN, type, CLOEXEC));
    while (options) {
        char *value = strsep(&options, ","), *key = strsep(&value, "=");
        must(syscall(FSCONFIG, context, SET_STRING, key, value, 0));
    }
    must(syscall(FSCONFIG, context, CREATE, NULL, NULL, 0));
    int mount = must(syscall(FSMOUNT, context, CLOEXEC, attributes));
    close(context);
    return mount;
}

int new_proc(void)
{
    int proc = new_filesystem("proc", NULL, NO_SUID | NO_DEV | NO_EXEC);
    restrict_mount(proc, NO_SUID, 0); /* the newest call that a sandbox needs */
    return proc;
}

static int copy_of(const char *path)
{
    return must(syscall(OPEN_TREE, AT_FDCWD, path, TREE_CLONE | RECURSIVE | O_CLOEXEC));
}

static int detached(const struct step *step, struct sources sources)
{
    if (is(step, "link"))
        return -1;
    int mount = sources.proc;
    if (is(step, "kept")) {
        must(setns(sources.first_root, CLONE_NEWNS));
        mount = copy_of(step->source);
        must(setns(sources.own_root, CLONE_NEWNS));
    } else if (is(step, "tree")) {
        mount = copy_of(step->source);
    } else if (!is(step, "proc")) {
        return new_filesystem(step->kind, step->source, step->attributes);
    }
    restrict_mount(mount, step->attributes, RECURSIVE);
    return mount;
}

/* Opens `name`, making it if need be, and never following a link. */
static int place(int parent, const char *name, bool is_dir, bool clear_way)
{
    int flags = O_PATH | O_NOFOLLOW, fd = openat(parent, name, flags);
    if (fd >= 0 || errno != ENOENT) {
        struct stat found;
        must(fstat(must(fd), &found));
        if (!S_ISLNK(found.st_mode) && S_ISDIR(found.st_mode) == is_dir)
            return fd;
        close(fd);
        char aside[NAME_MAX + 1];
        snprintf(aside, sizeof aside, "%.200s.displaced-%ju", name, (uintmax_t)found.st_ino);
        errno = ESTALE;
        must(clear_way ? renameat(parent, name, parent, aside) : -1);
    }
    int made = is_dir ? mkdirat(parent, name, 0755) : mknodat(parent, name, S_IFREG | 0644, 0);
    if (made < 0 && errno != EEXIST) /* a sibling that shares the private HOME may be first */
        must(made);
    return must(openat(parent, name, flags | (is_dir ? O_DIRECTORY : 0)));
}

static void attach(const struct step *step, int base)
{
    int parent = must(dup(base));
    char *rest = step->way, *name = strsep(&rest, "/");
    for (; rest; name = strsep(&rest, "/")) {
        int below = place(parent, name, true, step->clear_way);
        close(parent);
        parent = below;
    }
    if (step->mount >= 0) {
        int onto = place(parent, name, step->is_dir, step->clear_way);
        must(syscall(MOVE_MOUNT, step->mount, "", onto, "", BOTH_EMPTY_PATHS));
        close(onto);
    } else if (symlinkat(step->source, parent, name) < 0 && errno != EEXIST) {
        must(-1);
    }
    close(parent);
}

static struct step read_step(struct request *request)
{
    struct step step = {.kind = word(request)};
    step.source = word(request);
    step.attributes = number(request);
    step.base = number(request);
    step.way = word(request);
    step.is_dir = number(request);
    step.clear_way = number(request);
    step.seal = number(request);
    return step;
}

void become_root(struct request *request, struct sources sources)
{
    size_t count = number(request);
    struct step *steps = calloc(count, sizeof *steps);
    must(steps ? 0 : -1);
    umask(022);
    /* Every source is copied before the new root is attached, so no copy contains it. */
    for (size_t i = 0; i < count; i++) {
        begin(PLACING, i);
        steps[i] = read_step(request);
        steps[i].mount = detached(&steps[i], sources);
    }
    begin(BUILDING, 0);
    int root = steps[0].mount, old_root = must(open("/", O_PATH));
    must(syscall(MOVE_MOUNT, root, "", old_root, "", BOTH_EMPTY_PATHS));
    close(old_root);
    for (size_t i = 1; i < count; i++) {
        begin(PLACING, i);
        attach(&steps[i], steps[steps[i].base].mount);
    }

    begin(BUILDING, 0);
    must(fchdir(root));
    for (size_t i = 0; i < count; i++) {
        if (steps[i].seal)
            restrict_mount(steps[i].mount, READ_ONLY, 0);
        if (steps[i].mount >= 0)
            close(steps[i].mount);
    }
    free(steps);
    must(syscall(SYS_pivot_root, ".", "."));
    must(syscall(SYS_umount2, ".", DETACH));
    must(chdir("/"));
}
