/* Many streams, called lanes, over the container's standard input and output.
 * deltabox_isolation/container/lanes.py is the other end, and describes the frames. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum frame_kind { DATA, END, CREDIT, CLOSE, SETUP, READY, COMMAND, CONNECT, ACCEPTED };
enum { WINDOW = 1 << 18 };

struct frame {
    uint32_t lane, kind, size;
};

enum direction { READS = 1, WRITES = 2 }; /* what this side does with the descriptor */

void send_frame(uint32_t lane, enum frame_kind kind, const void *bytes, size_t size);

/* The lane owns the descriptor, and lasts no longer than the process `owner`, if that is not 0. */
void lane_add(uint32_t id, int fd, enum direction directions, pid_t owner);

/* Each connection to the socket becomes a lane, announced with `number`. */
void listener_add(int fd, uint32_t number);

/* Sends what the process's lanes still hold, and ends them. */
void lanes_outlive(pid_t owner);

bool lanes_belong_to(pid_t owner);

/* For a new child, which must hold no descriptor of another command's. */
void lanes_forget(void);

/* Moves bytes until the input ends. Frames that are not about moving go to `handle`. */
void lanes_serve(void (*handle)(struct frame, char *), int signals, void (*on_signal)(void));
