/* A disk that ignores ASCII case and keeps it, as APFS does by default: `disk MOUNTPOINT`.
 *
 * It stores in ./tree. libfuse renames a removed file that is still open, and those go to ./open.
 */
#define _GNU_SOURCE
#define FUSE_USE_VERSION 35
#include <alloca.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fuse.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#define RESULT(call) ({ ssize_t result = (call); result < 0 ? -errno : (int)result; })
#define STORED(path) stored(path, alloca(strlen(path) + sizeof "tree"))
#define INFO struct fuse_file_info *file

/* Gives the last name of `path` the spelling that its directory has for it, if there is one. */
static void respell(char *path, char *name)
{
    name[-1] = '\0';
    DIR *directory = opendir(path);
    name[-1] = '/';
    for (struct dirent *entry; directory && (entry = readdir(directory));)
        if (strcasecmp(entry->d_name, name) == 0)
            strcpy(name, entry->d_name);
    if (directory)
        closedir(directory);
}

static char *stored(const char *path, char *found)
{
    const char *hidden = strstr(path, "/.fuse_hidden");
    sprintf(found, "%s%s", hidden ? "open" : "tree", hidden ? hidden : path);
    struct stat status;
    if (lstat(found, &status) == 0)
        return found;
    for (char *slash = strchr(found, '/'); slash;) {
        char *name = slash + 1;
        if ((slash = strchr(name, '/')))
            *slash = '\0';
        if (lstat(found, &status) < 0)
            respell(found, name);
        if (slash)
            *slash = '/';
    }
    return found;
}

static int store;
static struct fuse_config *settings;

static void *start(struct fuse_conn_info *connection, struct fuse_config *config)
{
    (void)connection;
    if (fchdir(store) < 0) /* libfuse has left it */
        _exit(1);
    config->use_ino = config->nullpath_ok = 1;
    settings = config;
    return NULL;
}

/* The kernel would cache each spelling and each hard link apart. So it may keep only the
 * directories that lead to a project, which are most of the lookups. libfuse reads the timeouts as
 * it replies, and this precedes every reply that has them. */
static int describe(const char *path, struct stat *status, INFO)
{
    if ((file ? fstat(file->fh, status) : lstat(STORED(path), status)) < 0)
        return -errno;
    int keep = path && S_ISDIR(status->st_mode) && !strstr(path, "/project/");
    settings->entry_timeout = settings->attr_timeout = keep ? 60 : 0;
    return 0;
}

static int move(const char *from, const char *to, unsigned flags)
{
    char *old = STORED(from), *new = STORED(to);
    if (strcmp(old, new) == 0) /* only the spelling changes */
        strcpy(strrchr(new, '/'), strrchr(to, '/'));
    return RESULT(renameat2(AT_FDCWD, old, AT_FDCWD, new, flags));
}

/* Gives what was just made to the caller. */
static int own(const char *path, int made)
{
    const struct fuse_context *caller = fuse_get_context();
    return made < 0 || !caller->uid ? made : lchown(STORED(path), caller->uid, caller->gid);
}

static int open_as(const char *path, mode_t mode, INFO)
{
    int fd = open(STORED(path), file->flags & ~O_APPEND, mode);
    file->fh = fd;
    return fd < 0 ? -1 : 0;
}

static int list(const char *path, void *names, fuse_fill_dir_t add, off_t at, INFO,
                enum fuse_readdir_flags flags)
{
    (void)path, (void)at, (void)flags;
    DIR *directory = fdopendir(openat(file->fh, ".", O_RDONLY));
    if (!directory)
        return -errno;
    for (struct dirent *entry; (entry = readdir(directory));) {
        struct stat status = {.st_ino = entry->d_ino, .st_mode = DTTOIF(entry->d_type)};
        add(names, entry->d_name, &status, 0, 0);
    }
    return closedir(directory);
}

static int read_link(const char *path, char *target, size_t size)
{
    int length = RESULT(readlink(STORED(path), memset(target, 0, size), size - 1));
    return length < 0 ? length : 0;
}

/* The rest are each one system call. */
#define CALL(name, call, ...) static int do_##name(__VA_ARGS__) { return RESULT(call); }
#define PATH const char *path
CALL(open, open_as(path, 0, file), PATH, INFO)
CALL(create, own(path, open_as(path, mode, file)), PATH, mode_t mode, INFO)
CALL(chmod, file ? fchmod(file->fh, mode) : chmod(STORED(path), mode), PATH, mode_t mode, INFO)
CALL(chown, file ? fchown(file->fh, u, g) : lchown(STORED(path), u, g), PATH, uid_t u, gid_t g, INFO)
CALL(truncate, file ? ftruncate(file->fh, n) : truncate(STORED(path), n), PATH, off_t n, INFO)
CALL(utimens,
     file ? futimens(file->fh, times) : utimensat(AT_FDCWD, STORED(path), times, AT_SYMLINK_NOFOLLOW),
     PATH, const struct timespec times[2], INFO)
CALL(mknod, own(path, mknod(STORED(path), mode, device)), PATH, mode_t mode, dev_t device)
CALL(mkdir, own(path, mkdir(STORED(path), mode)), PATH, mode_t mode)
CALL(unlink, unlink(STORED(path)), PATH)
CALL(rmdir, rmdir(STORED(path)), PATH)
CALL(symlink, own(path, symlink(target, STORED(path))), const char *target, PATH)
CALL(link, link(STORED(old), STORED(path)), const char *old, PATH)
CALL(read, ((void)path, pread(file->fh, to, n, at)), PATH, char *to, size_t n, off_t at, INFO)
CALL(write, ((void)path, pwrite(file->fh, from, n, at)), PATH, const char *from, size_t n, off_t at, INFO)
CALL(release, ((void)path, close(file->fh)), PATH, INFO)
CALL(statfs, ((void)path, statvfs(".", status)), PATH, struct statvfs *status)
CALL(getxattr, lgetxattr(STORED(path), key, to, n), PATH, const char *key, char *to, size_t n)
CALL(setxattr, lsetxattr(STORED(path), key, from, n, flags), PATH, const char *key, const char *from,
     size_t n, int flags)
CALL(listxattr, llistxattr(STORED(path), to, n), PATH, char *to, size_t n)
CALL(removexattr, lremovexattr(STORED(path), key), PATH, const char *key)

#define AS_IS(name) .name = do_##name

int main(int argc, char **argv)
{
    static const struct fuse_operations operations = {
        .init = start, .rename = move, .opendir = do_open, AS_IS(open), AS_IS(create),
        .readdir = list, .readlink = read_link, .releasedir = do_release, .getattr = describe,
        AS_IS(chmod), AS_IS(chown), AS_IS(truncate), AS_IS(utimens), AS_IS(mknod),
        AS_IS(mkdir), AS_IS(unlink), AS_IS(rmdir), AS_IS(symlink), AS_IS(link), AS_IS(read),
        AS_IS(write), AS_IS(release), AS_IS(statfs), AS_IS(getxattr), AS_IS(setxattr),
        AS_IS(listxattr), AS_IS(removexattr),
    };
    umask(0);
    store = open(".", O_RDONLY);
    char *words[] = {argv[0], "-f", "-s", "-o", "default_permissions,allow_other", argv[argc - 1]};
    return fuse_main(6, words, &operations, NULL);
}
