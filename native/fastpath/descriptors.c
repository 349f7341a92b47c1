/* Open descriptors, in a ring: one per node would run out. Keeping one can close any other, so a
 * caller is done with the last before it asks for the next. */
#include "internal.h"

#include <unistd.h>

int descriptor_get(struct front *f, struct node *node, bool writable)
{
    if (node->slot < 0 || (writable && !f->open_files[node->slot].writable))
        return -1;
    return f->open_files[node->slot].fd;
}

int descriptor_keep(struct front *f, struct node *node, int fd, bool writable)
{
    if (fd < 0)
        return -1;
    descriptor_close(f, node);
    unsigned slot = f->next_slot++ % OPEN_FILES;
    if (f->open_files[slot].node)
        descriptor_close(f, f->open_files[slot].node);
    f->open_files[slot] = (struct open_file){node, fd, writable};
    node->slot = (int16_t)slot;
    return fd;
}

void descriptor_close(struct front *f, struct node *node)
{
    if (node->slot >= 0) {
        close(f->open_files[node->slot].fd);
        f->open_files[node->slot].node = NULL;
        node->slot = -1;
    }
}

void descriptor_close_all(struct front *f)
{
    for (unsigned slot = 0; slot < OPEN_FILES; slot++) {
        if (f->open_files[slot].node)
            descriptor_close(f, f->open_files[slot].node);
    }
}
