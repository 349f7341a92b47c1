/* Messages on a unix stream socket, as deltabox/client/wire.py describes them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PROTOCOL "1"

enum { MAX_FIELDS = 16, MAX_DESCRIPTORS = 16, MAX_MESSAGE_BYTES = 16 << 20 };

struct field {
    char *bytes; /* followed by a NUL */
    size_t size;
};

struct message {
    char *buffer;
    size_t size;
    /* Received ones only. Field 0 is the kind; a field that was not sent reads as empty. */
    struct field fields[MAX_FIELDS];
    int fds[MAX_DESCRIPTORS];
    size_t fd_count;
};

struct message message_new(const char *kind);
void message_add(struct message *message, const char *text);
void message_add_number(struct message *message, int64_t number);
void message_add_list(struct message *message, char *const *list);
void message_add_fd(struct message *message, int fd);

/* Both block, and return false if the peer is gone or makes no sense. Sending frees the message. */
bool message_send(int socket, struct message *message);
bool message_receive(int socket, struct message *message);
bool message_pass_on(int socket, const struct message *received); /* without its descriptors */
bool send_word(int socket, const char *kind);
void message_free(struct message *message);

bool message_is(const struct message *message, const char *kind);
int64_t field_number(struct field field);
char **field_list(struct field field); /* ends with NULL; its strings point into the field */

bool send_all(int socket, const void *bytes, size_t size);
bool read_all(int fd, void *bytes, size_t size);
