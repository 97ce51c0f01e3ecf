#define _GNU_SOURCE
#include <dlfcn.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "CWipingHeap.h"

// A sanitizer has an allocator of its own.
#if defined(__GLIBC__) && !__has_feature(address_sanitizer) && !__has_feature(thread_sanitizer)

// Whichever allocator comes next, a preloaded one too. Blocks that are freed before it is known
// are only wiped.
static void (*next_free)(void *);

__attribute__((constructor)) static void find_allocator(void) {
  next_free = (void (*)(void *))dlsym(RTLD_NEXT, "free");
}

void free(void *block) {
  if (block == NULL) return;
  explicit_bzero(block, malloc_usable_size(block));
  if (next_free != NULL) next_free(block);
}

void *realloc(void *block, size_t size) {
  size_t held = block == NULL ? 0 : malloc_usable_size(block);
  if (block != NULL && size <= held && size >= held / 2) return block;
  void *moved = malloc(size);
  if (moved == NULL) return NULL;
  if (block != NULL) memcpy(moved, block, size < held ? size : held);
  free(block);
  return moved;
}

#endif
