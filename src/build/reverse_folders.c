/* Preloaded in a rebuild's sandbox: readdir lists each folder from its last entry to its first.
   It is linked against no C library, so it fits whichever glibc the step has. */

#include <stddef.h>

struct entry {
    unsigned long inode;
    long offset;
    unsigned short length;
};

/* What is left to give of the folder that is open as one descriptor. */
struct listing {
    void *folder;
    char *bytes;
    struct entry **entries;
    size_t left;
};

enum { DESCRIPTORS = 65536, CHUNK = 32768, GETDENTS64 = 217, CURRENT = 1 };

int dirfd(void *folder);
long lseek(int descriptor, long offset, int from);
long syscall(long number, ...);
void *realloc(void *block, size_t size);
_Noreturn void abort(void);

static struct listing listings[DESCRIPTORS];

static void *resize(void *block, size_t size) {
    block = realloc(block, size);
    if (!block) abort();
    return block;
}

static void load(struct listing *listing, int descriptor) {
    size_t size = 0;
    long count;
    do {
        listing->bytes = resize(listing->bytes, size + CHUNK);
        count = syscall(GETDENTS64, descriptor, listing->bytes + size, (size_t)CHUNK);
        if (count > 0) size += (size_t)count;
    } while (count > 0);

    /* No entry is shorter than its header. */
    size_t most = size / sizeof(struct entry) + 1;
    listing->entries = resize(listing->entries, most * sizeof *listing->entries);
    listing->left = 0;
    for (size_t at = 0; at < size;) {
        struct entry *entry = (struct entry *)(listing->bytes + at);
        listing->entries[listing->left++] = entry;
        at += entry->length;
    }
}

struct entry *readdir64(void *folder) {
    int descriptor = dirfd(folder);
    if (descriptor < 0 || descriptor >= DESCRIPTORS) abort();
    struct listing *listing = &listings[descriptor];
    /* A folder is at its start only when it has just been opened or rewound. */
    if (listing->folder != folder || lseek(descriptor, 0, CURRENT) == 0) {
        listing->folder = folder;
        load(listing, descriptor);
    }
    return listing->left ? listing->entries[--listing->left] : NULL;
}

struct entry *readdir(void *folder) __attribute__((alias("readdir64")));
