/* What every part of the launcher needs from its own process: memory, messages, time and pipes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    STATUS_ERROR = 1,
    STATUS_TIMEOUT = 124,
    STATUS_FAILED = 125,
    STATUS_CANNOT_RUN = 126,
    STATUS_NOT_FOUND = 127,
    STATUS_SIGNALLED = 128,
};

#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define PRINTF_LIKE __attribute__((format(printf, 1, 2)))

extern char **environ;

/* The launcher is short-lived, so most memory is left for its exit to free. Never NULL. */
void *reallocate(void *memory, size_t size);
PRINTF_LIKE char *format(const char *pattern, ...);

/* One line on stderr, with control characters made harmless. Allocates nothing. */
PRINTF_LIKE void say(const char *pattern, ...);
_Noreturn void fail(const char *doing);

int64_t now_ms(void);

/* Both ends are closed on exec, as is every descriptor that the launcher makes. */
void make_pipe(int ends[2]);
void make_socket_pair(int ends[2]);
void close_on_exec_from(int first);

/* Opens /dev/null on each of descriptors 0 to 2 that is closed, so that no socket lands there. */
void fill_standard_streams(void);
