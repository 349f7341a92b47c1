/* The stream socket on descriptor 0, which leads to the helper. linux/init.py is the other end.
 *
 * A request is a 32-bit size and that many bytes of NUL-terminated words. Each gets one answer. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What was being done when a call failed, as `_Stage` in linux/init.py has it. */
enum stage { CREATING = 1, CLAIMING, OPENING_FUSE, MOUNTING_FUSE, PLACING, BUILDING, HANDING_OVER };

struct request {
    char *start, *next, *end;
};

/* Exits once the helper has gone. */
struct request receive(void);
char *word(struct request *request);
uint64_t number(struct request *request);

/* Queues a descriptor for the next answer, good or bad, after which it is closed here. */
void enclose(int fd);
void answer_done(void);
void answer_failed(enum stage stage);

/* Names the work in hand, for `must`. `step` counts from 0, and matters while PLACING. */
void begin(enum stage stage, int step);

/* Returns the result of a call. If that is negative, tells the helper of errno and exits. */
int must(long result);
