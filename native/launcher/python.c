#include "python.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#ifdef __APPLE__
#include <mach-o/dyld.h>
#endif

#include "process.h"

bool own_directory(char path[PATH_MAX])
{
#ifdef __APPLE__
    char invoked[PATH_MAX];
    uint32_t size = sizeof invoked;
    if (_NSGetExecutablePath(invoked, &size) != 0 || !realpath(invoked, path))
        return false;
#else
    ssize_t length = readlink("/proc/self/exe", path, PATH_MAX - 1);
    if (length <= 0)
        return false;
    path[length] = '\0';
#endif
    *strrchr(path, '/') = '\0';
    return true;
}

/* Installers write `#!/bin/sh` for a path that is long or has spaces, and those are virtual
 * environments, with a python3 of their own. */
static char *interpreter_of(const char *script)
{
    char line[512];
    int fd = open(script, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    ssize_t size = read(fd, line, sizeof line - 1);
    close(fd);
    line[size > 0 ? size : 0] = '\0';
    line[strcspn(line, " \n")] = '\0';
    bool is_python = strncmp(line, "#!/", 3) == 0 && strncmp(strrchr(line, '/'), "/python", 7) == 0;
    return is_python ? format("%s", line + 2) : NULL;
}

const char *find_python(void)
{
    char directory[PATH_MAX];
    if (!own_directory(directory))
        return NULL;
    char *python = interpreter_of(format("%s/deltabox-python", directory));
    if (python && access(python, X_OK) == 0)
        return python;
    python = format("%s/python3", directory);
    return access(python, X_OK) == 0 ? python : NULL;
}

void exec_python(const char *python, const char *module, char *const *arguments)
{
    const char *front[] = {python, "-E", "-P", "-X", "utf8", "-m", module};
    size_t count = 0;
    while (arguments[count])
        count++;
    char **argv = reallocate(NULL, sizeof front + (count + 1) * sizeof *argv);
    memcpy(argv, front, sizeof front);
    memcpy(argv + COUNT(front), arguments, (count + 1) * sizeof *argv);
    execv(python, argv);
    say("cannot run %s: %s", python, strerror(errno));
    _exit(STATUS_FAILED);
}
