/* Listing leased directories. There is no open directory to keep a position in, so a name's place
 * follows from the name, and Python can carry on a listing that was begun here. */
#include "internal.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

struct listed {
    uint64_t place;
    size_t name; /* an offset into the listing's names */
};

/* The same as `cookie` in deltabox_fs/fuse/operations.py. 1 and 2 are `.` and `..`. */
static uint64_t place_of(const char *name)
{
    uint64_t hash = 0;
    for (; *name; name++)
        hash = (hash << 8 | (unsigned char)*name) % UINT64_C(0xE3779B97F4A7E5);
    return hash + 3;
}

static void add(struct listing *listing, const char *name)
{
    struct listed entry = {place_of(name), listing->names.size};
    buffer_append(&listing->entries, &entry, sizeof entry);
    buffer_append(&listing->names, name, strlen(name) + 1);
}

static int by_place(const void *a, const void *b)
{
    uint64_t first = ((const struct listed *)a)->place, second = ((const struct listed *)b)->place;
    return (first > second) - (first < second);
}

static bool add_project_names(struct front *f, struct node *directory, struct listing *listing)
{
    _Alignas(struct dirent64) char chunk[32768];
    int fd = project_directory(f, directory);
    if (fd < 0 || lseek(fd, 0, SEEK_SET))
        return false;
    long size;
    while ((size = syscall(SYS_getdents64, fd, chunk, sizeof chunk)) > 0) {
        for (long at = 0; at < size;) {
            const char *name = chunk + at + offsetof(struct dirent64, d_name);
            unsigned short length;
            memcpy(&length, chunk + at + offsetof(struct dirent64, d_reclen), sizeof length);
            at += length;
            const struct node *node = node_child(f, directory, name);
            if (strcmp(name, ".") && strcmp(name, "..") && (!node || node->state == LOWER))
                add(listing, name);
        }
    }
    return size == 0 && is_vouched_for(f, directory, NULL);
}

/* Every name that may be in the directory, unsorted. */
static bool gather(struct front *f, struct node *directory, struct listing *listing)
{
    listing->directory = listing->entries.size = listing->names.size = 0;
    for (const struct node *node = directory->first_child; node; node = node->next_sibling) {
        if (node->state != LOWER && node->state != GONE)
            add(listing, node->name);
    }
    return directory->leased && (!directory->host || add_project_names(f, directory, listing)) &&
           snapshot_holds(f);
}

static struct listing *spare_listing(struct front *f)
{
    return &f->listings[f->next_listing++ % LISTINGS];
}

enum found any_entry(struct front *f, struct node *directory)
{
    struct listing *listing = spare_listing(f);
    if (!gather(f, directory, listing))
        return UNSURE;
    if (!listing->entries.size)
        return ABSENT;
    struct node *node;
    struct stat st;
    return resolve(f, directory, listing->names.bytes, &node, &st) == FOUND ? FOUND : UNSURE;
}

static struct listing *listing_of(struct front *f, struct node *directory, bool afresh)
{
    struct listing *listing = NULL;
    for (unsigned i = 0; i < LISTINGS; i++) {
        if (f->listings[i].directory == directory->id)
            listing = &f->listings[i];
    }
    if (listing && !afresh)
        return listing;
    if (!gather(f, directory, listing = listing ? listing : spare_listing(f)))
        return NULL;
    if (listing->entries.size)
        qsort(listing->entries.bytes, listing->entries.size / sizeof(struct listed),
              sizeof(struct listed), by_place);
    listing->directory = directory->id;
    return listing;
}

static size_t size_for(const char *name)
{
    return FUSE_DIRENT_ALIGN(FUSE_NAME_OFFSET_DIRENTPLUS + strlen(name));
}

static struct fuse_direntplus *put(char *at, const char *name, uint64_t place,
                                   const struct node *node)
{
    struct fuse_direntplus *entry = memset(at, 0, size_for(name));
    entry->dirent.ino = node->shown_ino;
    entry->dirent.off = place;
    entry->dirent.namelen = (uint32_t)strlen(name);
    entry->dirent.type = node->type_bits >> 12;
    memcpy(at + FUSE_NAME_OFFSET_DIRENTPLUS, name, entry->dirent.namelen);
    return entry;
}

static size_t first_after(const struct listed *entries, size_t count, uint64_t place)
{
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (entries[middle].place <= place)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

int on_readdirplus(struct front *f, const struct request *r)
{
    const struct fuse_read_in *in = r->body;
    struct node *directory = r->node;
    f->shared.rewinds += in->offset == 0;
    const struct listing *listing = listing_of(f, directory, in->offset == 0);
    if (!listing || in->size > MAX_TRANSFER || in->size < 1024)
        return FORWARD;
    char *out = r->answer;
    size_t size = 0;
    for (uint64_t place = in->offset + 1; place <= 2; place++) {
        const char *name = place == 1 ? "." : "..";
        put(out + size, name, place,
            place == 2 && directory->parent ? directory->parent : directory);
        size += size_for(name);
    }
    const struct listed *entries = (const struct listed *)(const void *)listing->entries.bytes;
    size_t count = listing->entries.size / sizeof *entries, dots = size;
    for (size_t i = first_after(entries, count, in->offset); i < count; i++) {
        const char *name = listing->names.bytes + entries[i].name;
        if (size + size_for(name) > in->size)
            break;
        struct node *node;
        struct stat st;
        enum found found = resolve(f, directory, name, &node, &st);
        if (found == UNSURE)
            return size > dots ? (int)size : FORWARD; /* the kernel will ask for the rest */
        if (found == FOUND) {
            node = node_file(f, node);
            fill_entry(f, node, &st, &put(out + size, name, entries[i].place, node)->entry_out);
            size += size_for(name);
        }
    }
    return (int)size;
}
