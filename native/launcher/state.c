#include "state.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "process.h"

#define FORMAT "2\n" /* as in deltabox/session/registry.py */

static char *chosen_directory(void)
{
    const char *chosen = getenv("DELTABOX_STATE_DIR");
    const char *parent = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
    if (chosen && *chosen)
        return realpath(chosen, NULL);
    if (parent && *parent == '/')
        return format("%s/deltabox", parent);
    if (!home || *home != '/')
        return NULL;
#ifdef __APPLE__
    char *former = format("%s/Library/Application Support/deltabox", home);
    if (access(former, F_OK) == 0)
        return former;
#endif
    return format("%s/.local/state/deltabox", home);
}

char *state_directory(void)
{
    char *state = chosen_directory(), text[sizeof FORMAT] = "";
    int fd = state ? open(format("%s/format", state), O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return NULL;
    struct stat status;
    bool usable = fstat(fd, &status) == 0 && status.st_uid == geteuid() &&
                  read(fd, text, sizeof text) > 0 && memcmp(text, FORMAT, sizeof text) == 0;
    close(fd);
    return usable ? state : NULL;
}

uint64_t fnv1a(uint64_t hash, const void *bytes, size_t size)
{
    for (const unsigned char *byte = bytes; size--; byte++)
        hash = (hash ^ *byte) * UINT64_C(0x100000001b3);
    return hash;
}

/* Calls connect or bind from inside the directory, where the name alone is the address. */
static int open_socket(const char *directory, const char *name, bool listening)
{
#ifdef O_PATH
    int here = open(".", O_PATH | O_CLOEXEC);
#else
    int here = open(".", O_RDONLY | O_CLOEXEC);
#endif
    if (here < 0)
        return -1;
    int fd = -1;
    if (chdir(directory) == 0) {
        struct sockaddr_un address = {.sun_family = AF_UNIX};
        const struct sockaddr *generic = (const struct sockaddr *)&address;
        snprintf(address.sun_path, sizeof address.sun_path, "%s", name);
        if (listening)
            unlink(name);
        fd = socket(AF_UNIX, SOCK_STREAM, 0);
        if (fd >= 0 && (fcntl(fd, F_SETFD, FD_CLOEXEC) < 0 ||
                        (listening ? bind(fd, generic, sizeof address) || listen(fd, SOMAXCONN)
                                   : connect(fd, generic, sizeof address)))) {
            close(fd);
            fd = -1;
        }
        if (fchdir(here) < 0)
            fail("return to the working directory");
    }
    close(here);
    return fd;
}

static bool peer_is_this_user(int fd)
{
#ifdef __linux__
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
#else
    uid_t user;
    gid_t group;
    return getpeereid(fd, &user, &group) == 0 && user == geteuid();
#endif
}

int connect_to(const char *directory, const char *name)
{
    int fd = open_socket(directory, name, false);
    if (fd >= 0 && !peer_is_this_user(fd)) {
        close(fd);
        return -1;
    }
    return fd;
}

int listen_at(const char *directory, const char *name)
{
    return open_socket(directory, name, true);
}
