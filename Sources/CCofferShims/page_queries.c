// What a connection may ask of its cache: which pages it has pinned, and whether they have stale copies of cells.
#define _GNU_SOURCE
#include "CCofferShims.h"
#include "page_cache.h"
#include "page_remnants.h"

unsigned coffer_cache_pinned_count(const struct coffer_cache_link *link) {
  Cache *cache = link->cache;
  if (cache == NULL) return 0;
  lock(cache);
  unsigned count = cache->pinned;
  unlock(cache);
  return count;
}

unsigned coffer_cache_pinned_pages(const struct coffer_cache_link *link, unsigned *numbers, unsigned room) {
  Cache *cache = link->cache;
  if (cache == NULL) return 0;
  unsigned count = 0;
  lock(cache);
  for (Ring *ring = cache->pinned_ring.older; ring != &cache->pinned_ring && count < room; ring = ring->older) {
    numbers[count++] = page_of(ring, among_pinned)->key;
  }
  unlock(cache);
  return count;
}

// SQLite has the first page pinned throughout a transaction.
static size_t usable_page_size(Cache *cache) {
  Page *first = *slot_of(cache, 1);
  return first != NULL && first->is_pinned ? coffer_usable_page_size(first->base.pBuf, cache->page_size) : 0;
}

bool coffer_cache_has_remnants(const struct coffer_cache_link *link, unsigned number) {
  Cache *cache = link->cache;
  if (cache == NULL) return true;
  lock(cache);
  Page *page = *slot_of(cache, number);
  size_t size = usable_page_size(cache);
  bool has_any = page == NULL || size == 0 || (number != 1 && coffer_page_has_remnants(page->base.pBuf, size));
  unlock(cache);
  return has_any;
}

void coffer_cache_clear_remnants(const struct coffer_cache_link *link) {
  Cache *cache = link->cache;
  if (cache == NULL) return;
  lock(cache);
  size_t size = usable_page_size(cache);
  for (Ring *ring = cache->pinned_ring.newer; size != 0 && ring != &cache->pinned_ring; ring = ring->newer) {
    Page *page = page_of(ring, among_pinned);
    if (page->key != 1) coffer_page_clear_remnants(page->base.pBuf, size);
  }
  unlock(cache);
}
