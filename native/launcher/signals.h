/* Signals as events on a pipe, so that one poll waits for everything on both systems. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct signal_event {
    int number, code, sender;
};

/* Blocks every signal, remembering the mask that the process started with. */
void signals_block(void);

/* Starts to catch these, and returns the descriptor to poll. A signal that the caller ignores
 * (as nohup arranges) stays ignored, SIGCHLD apart. It does not unblock them. */
int signals_watch(const int *numbers, size_t count);
void signals_unblock(int number);
bool signals_next(struct signal_event *event);

/* Back to the mask of the start. */
void signals_restore_mask(void);

/* Back to the dispositions and mask of the start. Safe in the child of a vfork. */
void signals_reset(void);

/* Sends a signal to `target`, which includes this process, and takes its default action. */
void signals_suffer(int target, int number);

/* Ends by SIGINT with the whole process group, as a Ctrl-C would have had the command not held
 * the terminal: only that makes a shell leave its loop or script. A session leader has no shell
 * to tell, so there it returns. */
void signals_pass_on_interrupt(void);
