#include "process.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/syscall.h>
#endif

#ifdef __SANITIZE_ADDRESS__
const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "detect_leaks=0";
}
#endif

void *reallocate(void *memory, size_t size)
{
    memory = realloc(memory, size ? size : 1);
    if (!memory)
        fail("allocate memory");
    return memory;
}

char *format(const char *pattern, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, pattern);
    int length = vasprintf(&text, pattern, arguments);
    va_end(arguments);
    if (length < 0)
        fail("allocate memory");
    return text;
}

void say(const char *pattern, ...)
{
    char line[4096] = "deltabox: ";
    size_t prefix = strlen(line);
    va_list arguments;
    va_start(arguments, pattern);
    vsnprintf(line + prefix, sizeof line - prefix, pattern, arguments);
    va_end(arguments);

    size_t length = strlen(line);
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = line[i], next = line[i + 1];
        if (byte < 0x20 || byte == 0x7f)
            line[i] = '?';
        else if (byte == 0xc2 && next >= 0x80 && next < 0xa0) /* a C1 control, in UTF-8 */
            line[i] = line[i + 1] = '?';
    }
    line[length] = '\n';
    while (write(STDERR_FILENO, line, length + 1) < 0 && errno == EINTR)
        ;
}

void fail(const char *doing)
{
    say("cannot %s: %s", doing, strerror(errno));
    _exit(STATUS_FAILED);
}

int64_t now_ms(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

void make_pipe(int ends[2])
{
    if (pipe(ends) < 0)
        fail("make a pipe");
    fcntl(ends[0], F_SETFD, FD_CLOEXEC);
    fcntl(ends[1], F_SETFD, FD_CLOEXEC);
}

void make_socket_pair(int ends[2])
{
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0)
        fail("make a socket");
    fcntl(ends[0], F_SETFD, FD_CLOEXEC);
    fcntl(ends[1], F_SETFD, FD_CLOEXEC);
}

void close_on_exec_from(int first)
{
#ifdef SYS_close_range
    enum { RANGE_CLOEXEC = 4 }; /* Linux 5.11 */
    if (syscall(SYS_close_range, first, ~0U, RANGE_CLOEXEC) == 0)
        return;
#endif
    for (int fd = first, limit = getdtablesize(); fd < limit; fd++)
        fcntl(fd, F_SETFD, FD_CLOEXEC);
}

void fill_standard_streams(void)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            fail("open /dev/null");
}
