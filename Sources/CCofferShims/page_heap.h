// Blocks of one size for cached pages, from mappings that core dumps leave out.
//
// The C library's heap would keep a freed page for the thread that made it, so that a vault could
// take its budget several times over.
#ifndef COFFER_PAGE_HEAP_H
#define COFFER_PAGE_HEAP_H

#include <pthread.h>
#include <stddef.h>

/// Room for a page of 4,096 bytes, and for what SQLite and the cache keep about it.
enum { coffer_block_size = 4096 + 320 };

struct coffer_heap {
  pthread_mutex_t mutex;
  struct coffer_slab *slabs, *current;
};

void *coffer_heap_take(struct coffer_heap *heap);

/// Wipes the block.
void coffer_heap_return(struct coffer_heap *heap, void *block);

/// Gives the system the mappings that have no block in use.
void coffer_heap_trim(struct coffer_heap *heap);

#endif
