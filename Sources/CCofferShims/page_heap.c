#define _GNU_SOURCE
#include "page_heap.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

enum { slab_size = 2 << 20, header_size = 64 };
enum { blocks_per_slab = (slab_size - header_size) / coffer_block_size };

// A slab starts at a multiple of its size, so a block's address gives it.
struct coffer_slab {
  struct coffer_slab *next;
  // Each free block starts with the address of the next.
  void *free;
  unsigned in_use, ever_used;
};

static struct coffer_slab *map_slab(bool is_first) {
  char *area = mmap(NULL, 2 * slab_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (area == MAP_FAILED) return NULL;
  size_t lead = -(uintptr_t)area % slab_size;
  if (lead > 0) munmap(area, lead);
  munmap(area + lead + slab_size, slab_size - lead);
  madvise(area + lead, slab_size, MADV_DONTDUMP);
  // Huge pages make random reads quicker, but would have each small vault take a whole one.
  madvise(area + lead, slab_size, is_first ? MADV_NOHUGEPAGE : MADV_HUGEPAGE);
  return (struct coffer_slab *)(area + lead);
}

static struct coffer_slab *slab_with_room(struct coffer_heap *heap) {
  if (heap->current != NULL && heap->current->in_use < blocks_per_slab) return heap->current;
  struct coffer_slab **link = &heap->slabs;
  while (*link != NULL && (*link)->in_use == blocks_per_slab) link = &(*link)->next;
  if (*link == NULL) *link = map_slab(heap->slabs == NULL);
  return heap->current = *link;
}

void *coffer_heap_take(struct coffer_heap *heap) {
  void *block = NULL;
  pthread_mutex_lock(&heap->mutex);
  struct coffer_slab *slab = slab_with_room(heap);
  if (slab != NULL) {
    slab->in_use++;
    block = slab->free;
    if (block != NULL) {
      slab->free = *(void **)block;
    } else {
      block = (char *)slab + header_size + (size_t)slab->ever_used++ * coffer_block_size;
    }
  }
  pthread_mutex_unlock(&heap->mutex);
  return block;
}

void coffer_heap_return(struct coffer_heap *heap, void *block) {
  struct coffer_slab *slab = (struct coffer_slab *)((uintptr_t)block & -(uintptr_t)slab_size);
  explicit_bzero(block, coffer_block_size);
  pthread_mutex_lock(&heap->mutex);
  *(void **)block = slab->free;
  slab->free = block;
  slab->in_use--;
  heap->current = slab;
  pthread_mutex_unlock(&heap->mutex);
}

void coffer_heap_trim(struct coffer_heap *heap) {
  pthread_mutex_lock(&heap->mutex);
  for (struct coffer_slab **link = &heap->slabs, *slab; (slab = *link) != NULL;) {
    if (slab->in_use > 0) {
      link = &slab->next;
    } else {
      *link = slab->next;
      munmap(slab, slab_size);
    }
  }
  heap->current = NULL;
  pthread_mutex_unlock(&heap->mutex);
}
