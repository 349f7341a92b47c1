#include "internal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *allocate(void *old, size_t size)
{
    void *memory = realloc(old, size ? size : 1);
    if (!memory) {
        fputs("deltabox: the FUSE fast path ran out of memory\n", stderr);
        abort();
    }
    return memory;
}

char *duplicate(const char *text)
{
    if (!text)
        return NULL;
    size_t size = strlen(text) + 1;
    return memcpy(allocate(NULL, size), text, size);
}

void *buffer_extend(struct buffer *buffer, size_t size)
{
    if (!buffer->bytes || buffer->size + size > buffer->capacity) {
        buffer->capacity = 2 * (buffer->size + size) + 64;
        buffer->bytes = allocate(buffer->bytes, buffer->capacity);
    }
    buffer->size += size;
    return buffer->bytes + buffer->size - size;
}

void buffer_append(struct buffer *buffer, const void *bytes, size_t size)
{
    memcpy(buffer_extend(buffer, size), bytes, size);
}
