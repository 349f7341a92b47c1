#include "person.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "process.h"

#define SUDO_DIRECTORY "/.deltabox-sudo"
#define USED_SUDO RUN_DIRECTORY "/used-sudo"

static uid_t user;
static gid_t group;
static struct mount {
    const char *path;
    enum reclaim when;
} *mounts;
static size_t mount_count;

static void add_line_unless_listed(const char *path, unsigned id, const char *line)
{
    FILE *file = fopen(path, "a+e");
    bool listed = false;
    for (char found[1024], *field; file && !listed && fgets(found, sizeof found, file);)
        listed = (field = strchr(found, ':')) && (field = strchr(field + 1, ':')) &&
                 strtoul(field + 1, NULL, 10) == id;
    if (file && !listed)
        fputs(line, file);
    if (file)
        fclose(file);
}

/* On a read-only root this fails, and there would be nothing to install. */
static void install_sudo(void)
{
    mkdir(SUDO_DIRECTORY, 0755);
    unlink(SUDO_DIRECTORY "/sudo");
    int from = open("/proc/self/exe", O_RDONLY);
    int to = open(SUDO_DIRECTORY "/sudo", O_WRONLY | O_CREAT | O_EXCL, 0700);
    while (sendfile(to, from, NULL, 1 << 24) > 0)
        ;
    fchmod(to, 04755);
    close(from);
    close(to);
}

void person_find(const char *home)
{
    struct stat status;
    if (stat(home, &status) < 0)
        fail("find the private HOME");
    user = status.st_uid;
    group = status.st_gid;
    if (user)
        add_line_unless_listed("/etc/passwd", user,
                               format("deltabox:x:%u:%u::%s:/bin/sh\n", user, group, home));
    add_line_unless_listed("/etc/group", group, format("deltabox:x:%u:\n", group));
    install_sudo();
}

bool person_become(void)
{
    return user == geteuid() || (setgroups(0, NULL) == 0 && setgid(group) == 0 && setuid(user) == 0);
}

void person_give(int fd)
{
    int ignored = fchown(fd, user, group);
    (void)ignored;
}

void person_add_mount(const char *path, enum reclaim when)
{
    mounts = reallocate(mounts, (mount_count + 1) * sizeof *mounts);
    mounts[mount_count++] = (struct mount){format("%s", path), when};
}

static bool is_mount(const char *path)
{
    for (size_t i = 0; i < mount_count; i++)
        if (strcmp(mounts[i].path, path) == 0)
            return true;
    return false;
}

static void take_back(const char *top, bool only_roots)
{
    DIR *directory = opendir(top);
    for (struct dirent *entry; directory && (entry = readdir(directory));) {
        char *name = entry->d_name, *path = format("%s/%s", top, name);
        struct stat status;
        if (strcmp(name, ".") && strcmp(name, "..") && !is_mount(path) &&
            fstatat(dirfd(directory), name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
            if (status.st_uid != user && !(only_roots && status.st_uid) &&
                fchownat(dirfd(directory), name, user, group, AT_SYMLINK_NOFOLLOW) < 0)
                say("cannot give %s back: %s", path, strerror(errno));
            if (S_ISDIR(status.st_mode))
                take_back(path, only_roots);
        }
        free(path);
    }
    if (directory)
        closedir(directory);
}

void person_reclaim(bool leaving)
{
    bool used_sudo = user && unlink(USED_SUDO) == 0;
    for (struct mount *mount = mounts; mount < mounts + mount_count; mount++)
        if (mount->when >= (used_sudo ? AFTER_SUDO : leaving ? AT_THE_END : ALWAYS) &&
            (user || leaving))
            take_back(mount->path, !used_sudo && !leaving);
}

/* Real sudo's common flags change nothing here: the environment is kept, and no password asked.
 * Returns NULL at any other flag. */
static char **skip_flags(char **words)
{
    for (; *words && **words == '-'; words++) {
        if (strcmp(*words, "--") == 0)
            return words + 1;
        if (strcmp(*words, "-u") == 0 && words[1] && strcmp(words[1], "root") == 0) {
            words++;
        } else if ((*words)[1 + strspn(*words + 1, "EHnSis")]) {
            return NULL;
        }
    }
    return words;
}

int sudo(char **argv)
{
    static char *shell[] = {"/bin/sh", NULL};
    if (setgid(0) < 0 || setuid(0) < 0)
        fail("become root in the container");
    close(open(USED_SUDO, O_WRONLY | O_CREAT, 0600));
    char **command = skip_flags(argv + 1);
    if (!command) {
        execv("/usr/bin/sudo", argv);
        say("this sudo only runs a command as root: for other flags, install the real one");
        return STATUS_ERROR;
    }
    for (; *command && strchr(*command, '='); command++)
        putenv(*command);
    command = *command ? command : shell;
    execvp(command[0], command);
    say("%s: %s", command[0], strerror(errno));
    return STATUS_NOT_FOUND;
}
