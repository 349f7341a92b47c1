/* The node table: by id, by (directory, name), and as a tree. */
#include "internal.h"

#include <stdlib.h>
#include <string.h>

void table_init(struct table *table)
{
    table->size = FUSE_ROOT_ID + 1; /* 0 is no node, and the mount's root is Python's */
    table->capacity = table->bucket_count = 256;
    size_t bytes = 256 * sizeof(struct node *);
    table->nodes = memset(allocate(NULL, bytes), 0, bytes);
    table->buckets = memset(allocate(NULL, bytes), 0, bytes);
}

static struct node **bucket(struct table *table, const struct node *directory, const char *name)
{
    uint64_t hash = directory->id * UINT64_C(0x9E3779B97F4A7C15);
    for (; *name; name++)
        hash = (hash ^ (unsigned char)*name) * UINT64_C(0x100000001B3);
    return &table->buckets[(hash ^ hash >> 32) & (table->bucket_count - 1)];
}

static void add_to_bucket(struct table *table, struct node *node)
{
    struct node **head = bucket(table, node->parent, node->name);
    node->next_in_bucket = *head;
    *head = node;
}

static void grow_buckets(struct table *table)
{
    struct node **old = table->buckets;
    size_t old_count = table->bucket_count;
    table->bucket_count *= 2;
    size_t bytes = table->bucket_count * sizeof *old;
    table->buckets = memset(allocate(NULL, bytes), 0, bytes);
    for (size_t i = 0; i < old_count; i++) {
        for (struct node *node = old[i], *next; node; node = next) {
            next = node->next_in_bucket;
            add_to_bucket(table, node);
        }
    }
    free(old);
}

static void attach(struct table *table, struct node *node, struct node *directory)
{
    node->parent = directory;
    node->previous_sibling = NULL;
    node->next_sibling = directory->first_child;
    if (node->next_sibling)
        node->next_sibling->previous_sibling = node;
    directory->first_child = node;
    if (directory != &table->limbo) {
        if (++table->named > table->bucket_count)
            grow_buckets(table);
        add_to_bucket(table, node);
    }
}

static void detach(struct table *table, struct node *node)
{
    if (node->previous_sibling)
        node->previous_sibling->next_sibling = node->next_sibling;
    else
        node->parent->first_child = node->next_sibling;
    if (node->next_sibling)
        node->next_sibling->previous_sibling = node->previous_sibling;
    if (node->parent != &table->limbo) {
        struct node **link = bucket(table, node->parent, node->name);
        while (*link != node)
            link = &(*link)->next_in_bucket;
        *link = node->next_in_bucket;
        table->named--;
    }
}

static void release(struct front *f, struct node *node)
{
    descriptor_close(f, node);
    f->table.nodes[(uint32_t)node->id] = NULL;
    free(node->name);
    free(node->host);
    free(node->target);
    free(node);
}

void table_destroy(struct front *f)
{
    for (uint32_t i = 0; i < f->table.size; i++) {
        if (f->table.nodes[i])
            release(f, f->table.nodes[i]);
    }
    free(f->table.nodes);
    free(f->table.buckets);
    free(f->table.free_ids.bytes);
}

struct node *node_get(struct front *f, uint64_t id)
{
    struct node *node = (uint32_t)id < f->table.size ? f->table.nodes[(uint32_t)id] : NULL;
    return node && node->id == id ? node : NULL;
}

struct node *node_child(struct front *f, const struct node *directory, const char *name)
{
    struct node *node = *bucket(&f->table, directory, name);
    while (node && (node->parent != directory || strcmp(node->name, name)))
        node = node->next_in_bucket;
    return node;
}

static uint64_t new_id(struct table *table)
{
    uint64_t id;
    if (table->free_ids.size) {
        table->free_ids.size -= sizeof id;
        memcpy(&id, table->free_ids.bytes + table->free_ids.size, sizeof id);
        return (id + (UINT64_C(1) << 32)) & INT64_MAX;
    }
    if (table->size == table->capacity) {
        table->capacity *= 2;
        table->nodes = allocate(table->nodes, table->capacity * sizeof *table->nodes);
    }
    return table->size++;
}

struct node *node_new(struct front *f, struct node *directory, const char *name, enum state state)
{
    struct node *node = allocate(NULL, sizeof *node);
    *node =
        (struct node){.id = new_id(&f->table), .name = duplicate(name), .slot = -1, .state = state};
    f->table.nodes[(uint32_t)node->id] = node;
    if (directory)
        attach(&f->table, node, directory);
    return node;
}

void node_rename(struct front *f, struct node *node, struct node *directory, const char *name)
{
    char *copy = duplicate(name);
    detach(&f->table, node);
    free(node->name);
    node->name = copy;
    attach(&f->table, node, directory);
}

/* The caller prunes it once it has no more use for it. */
void node_unname(struct front *f, struct node *node)
{
    node_end_lease(f, node);
    detach(&f->table, node);
    attach(&f->table, node, &f->table.limbo);
}

bool node_is_orphan(const struct front *f, const struct node *node)
{
    return node->parent == &f->table.limbo;
}

struct node *node_file(struct front *f, struct node *node)
{
    if (node->state != ALIAS)
        return node;
    struct node *file = node_get(f, node->other);
    bool is_current = file && file->state == OWN && !node_is_orphan(f, file) &&
                      file->facts.inode_id == node->facts.inode_id;
    return is_current ? file : NULL;
}

static void discard(struct front *f, struct node *node)
{
    uint64_t id = node->id;
    detach(&f->table, node);
    release(f, node);
    buffer_append(&f->table.free_ids, &id, sizeof id);
}

/* Frees a nameless node with all below it, except what the kernel still knows. Those become
 * orphans. It does not recurse: a command can make a tree of any depth. */
static void discard_tree(struct front *f, struct node *top)
{
    for (struct node *node = top;;) {
        struct node *child = node->first_child, *parent = node->parent;
        if (child && child->lookups > 0) {
            node_reset(f, child, ASK);
            node_unname(f, child);
        } else if (child) {
            node = child;
        } else {
            bool was_last = node == top;
            discard(f, node);
            if (was_last)
                return;
            node = parent;
        }
    }
}

/* Frees a node if neither the kernel needs it nor it says anything that the project does not. */
void node_prune(struct front *f, struct node *node)
{
    if (!node->parent || node->lookups > 0)
        return;
    if (node_is_orphan(f, node))
        discard_tree(f, node);
    else if (node->state == LOWER && !node->first_child && !(node->taught && node->type_bits))
        discard(f, node);
}

void node_reset(struct front *f, struct node *node, enum state state)
{
    if (!node->leased)
        descriptor_close(f, node);
    free(node->target);
    node->target = NULL;
    node->facts = (struct facts){0};
    node->state = state;
    node->lacks_base = false;
}

void node_end_lease(struct front *f, struct node *node)
{
    descriptor_close(f, node);
    free(node->host);
    node->host = NULL;
    node->leased = false;
}

bool node_path(const struct front *f, const struct node *node, struct buffer *out)
{
    size_t size = 0;
    for (const struct node *step = node; step; step = step->parent) {
        if (step == &f->table.limbo)
            return false;
        size += *step->name ? strlen(step->name) + 1 : 0;
    }
    char *end = (char *)buffer_extend(out, size ? size : 1) + size;
    if (!size)
        *end = '\0';
    for (const struct node *step = node; step && *step->name; step = step->parent) {
        size_t length = strlen(step->name);
        *--end = step == node ? '\0' : '/';
        memcpy(end -= length, step->name, length);
    }
    return true;
}
