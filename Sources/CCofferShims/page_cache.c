// A page cache for SQLite in which all the caches of one vault draw on one budget, and the page that
// has gone unused for longest is taken first, whichever connection has it. Caches that are made
// outside a budget, as other code in the process makes them, stay SQLite's own.
//
// Locks are taken in the order: budget, cache, heap.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>

#include "../CSQLCipher/shim.h"
#include "CCofferShims.h"
#include "page_heap.h"
#include "page_remnants.h"

typedef struct Page {
  sqlite3_pcache_page base;
  struct Page *next_in_bucket;
  // Its neighbours in the ring of pinned pages, or in that of the others.
  struct Page *older, *newer;
  uint64_t last_use;
  unsigned key;
  bool is_pinned;
} Page;

typedef struct Cache {
  // If set, SQLite's own cache does the work, and no other field is used.
  sqlite3_pcache *stock;
  struct coffer_budget *budget;
  struct Cache *next;
  size_t page_size;
  struct coffer_cache_link *link;
  // When its least recently used page was last used; UINT64_MAX if every page is pinned.
  _Atomic uint64_t oldest_use;
  // The mutex guards the rest.
  pthread_mutex_t mutex;
  Page **buckets;
  unsigned bucket_count, count, pinned;
  // No key is above `highest_key` but `stray_key`. To swap two pages SQLite moves one far beyond
  // the file's end for a moment, and the next commit would otherwise search the whole cache.
  unsigned highest_key, stray_key;
  // The ring of unpinned pages. `ring.newer` is the oldest.
  Page ring;
  // Likewise, in the order in which they were pinned.
  Page pinned_ring;
} Cache;

struct coffer_budget {
  size_t limit;
  _Atomic size_t used;
  // Counts misses.
  _Atomic uint64_t clock;
  pthread_mutex_t mutex;
  Cache *caches;
  struct coffer_heap heap;
};

enum { first_bucket_count = 64 };

static sqlite3_pcache_methods2 stock;
static _Thread_local struct coffer_budget *current_budget;
static _Thread_local struct coffer_cache_link *current_link;

struct coffer_budget *coffer_budget_new(size_t limit) {
  struct coffer_budget *budget = calloc(1, sizeof *budget);
  if (budget == NULL) return NULL;
  budget->limit = limit;
  pthread_mutex_init(&budget->mutex, NULL);
  pthread_mutex_init(&budget->heap.mutex, NULL);
  return budget;
}

void coffer_budget_free(struct coffer_budget *budget) {
  if (budget == NULL) return;
  pthread_mutex_destroy(&budget->mutex);
  pthread_mutex_destroy(&budget->heap.mutex);
  free(budget);
}

size_t coffer_budget_used(struct coffer_budget *budget) { return budget ? budget->used : 0; }

void coffer_budget_use(struct coffer_budget *budget, struct coffer_cache_link *link) {
  current_budget = budget;
  current_link = link;
}

static void note_oldest(Cache *cache) {
  atomic_store_explicit(&cache->oldest_use, cache->ring.newer->last_use, memory_order_relaxed);
}

static void join_ring(Page *ring, Page *page) {
  page->newer = ring;
  page->older = ring->older;
  page->older->newer = ring->older = page;
}

static void leave_ring(Page *page) {
  page->older->newer = page->newer;
  page->newer->older = page->older;
}

static void pin(Cache *cache, Page *page) {
  if (page->is_pinned) return;
  leave_ring(page);
  if (page->older == &cache->ring) note_oldest(cache);
  join_ring(&cache->pinned_ring, page);
  page->is_pinned = true;
  cache->pinned++;
}

static Page **slot_of(Cache *cache, unsigned key) {
  Page **slot = &cache->buckets[key & (cache->bucket_count - 1)];
  while (*slot != NULL && (*slot)->key != key) slot = &(*slot)->next_in_bucket;
  return slot;
}

static void link_page(Cache *cache, Page *page) {
  Page **bucket = &cache->buckets[page->key & (cache->bucket_count - 1)];
  page->next_in_bucket = *bucket;
  *bucket = page;
}

static void note_key(Cache *cache, unsigned key) {
  if (key > cache->highest_key) cache->highest_key = key;
}

static void take_out(Cache *cache, Page *page) {
  pin(cache, page);
  leave_ring(page);
  *slot_of(cache, page->key) = page->next_in_bucket;
  cache->count--;
  cache->pinned--;
}

static void discard(Cache *cache, Page *page) {
  void *block = page->base.pBuf;
  take_out(cache, page);
  coffer_heap_return(&cache->budget->heap, block);
  cache->budget->used -= coffer_block_size;
}

// Without more buckets the chains only get longer.
static void grow(Cache *cache) {
  Page **old = cache->buckets, **buckets = calloc(cache->bucket_count * 2, sizeof *buckets);
  if (buckets == NULL) return;
  cache->buckets = buckets;
  cache->bucket_count *= 2;
  for (unsigned index = 0; index < cache->bucket_count / 2; index++) {
    for (Page *page = old[index], *next; page != NULL; page = next) {
      next = page->next_in_bucket;
      link_page(cache, page);
    }
  }
  free(old);
}

// Frees the oldest unpinned pages until one more fits, or there are none.
static void make_room(struct coffer_budget *budget) {
  if (budget->used + coffer_block_size <= budget->limit) return;
  pthread_mutex_lock(&budget->mutex);
  while (budget->used + coffer_block_size > budget->limit) {
    Cache *victim = NULL;
    uint64_t oldest = UINT64_MAX;
    for (Cache *cache = budget->caches; cache != NULL; cache = cache->next) {
      uint64_t use = atomic_load_explicit(&cache->oldest_use, memory_order_relaxed);
      if (use < oldest) oldest = use, victim = cache;
    }
    if (victim == NULL) break;
    pthread_mutex_lock(&victim->mutex);
    if (victim->ring.newer != &victim->ring) discard(victim, victim->ring.newer);
    pthread_mutex_unlock(&victim->mutex);
  }
  pthread_mutex_unlock(&budget->mutex);
}

static sqlite3_pcache_page *add_page(Cache *cache, unsigned key) {
  make_room(cache->budget);
  unsigned char *block = coffer_heap_take(&cache->budget->heap);
  if (block == NULL) return NULL;
  cache->budget->used += coffer_block_size;
  cache->budget->clock++;
  cache->link->has_missed = true;
  Page *page = (Page *)(block + cache->page_size);
  *page = (Page){.base = {block, page + 1}, .key = key, .is_pinned = true};
  // This is how SQLite tells a new page.
  *(void **)page->base.pExtra = NULL;
  pthread_mutex_lock(&cache->mutex);
  if (cache->count >= cache->bucket_count) grow(cache);
  link_page(cache, page);
  join_ring(&cache->pinned_ring, page);
  note_key(cache, key);
  cache->count++;
  cache->pinned++;
  pthread_mutex_unlock(&cache->mutex);
  return &page->base;
}

static sqlite3_pcache_page *cache_fetch(sqlite3_pcache *handle, unsigned key, int effort) {
  Cache *cache = (Cache *)handle;
  if (cache->stock) return stock.xFetch(cache->stock, key, effort);
  pthread_mutex_lock(&cache->mutex);
  Page *page = *slot_of(cache, key);
  if (page != NULL) pin(cache, page);
  size_t pinned = (size_t)cache->pinned * coffer_block_size;
  pthread_mutex_unlock(&cache->mutex);
  if (page != NULL) return &page->base;
  if (effort == 0) return NULL;
  // Refused, a writer spills a changed page and asks again. An eighth is left for the readers.
  struct coffer_budget *budget = cache->budget;
  if (effort == 1) {
    if (pinned >= budget->limit / 8 * 7) return NULL;
    make_room(budget);
    if (budget->used + coffer_block_size > budget->limit) return NULL;
  }
  return add_page(cache, key);
}

static void cache_unpin(sqlite3_pcache *handle, sqlite3_pcache_page *base, int is_unwanted) {
  Cache *cache = (Cache *)handle;
  if (cache->stock) return stock.xUnpin(cache->stock, base, is_unwanted);
  Page *page = (Page *)base;
  pthread_mutex_lock(&cache->mutex);
  if (is_unwanted) {
    discard(cache, page);
  } else {
    page->last_use = atomic_load_explicit(&cache->budget->clock, memory_order_relaxed);
    leave_ring(page);
    join_ring(&cache->ring, page);
    page->is_pinned = false;
    if (page->older == &cache->ring) note_oldest(cache);
    cache->pinned--;
  }
  pthread_mutex_unlock(&cache->mutex);
}

static void cache_rekey(sqlite3_pcache *handle, sqlite3_pcache_page *base, unsigned from,
                        unsigned to) {
  Cache *cache = (Cache *)handle;
  if (cache->stock) return stock.xRekey(cache->stock, base, from, to);
  Page *page = (Page *)base;
  pthread_mutex_lock(&cache->mutex);
  *slot_of(cache, from) = page->next_in_bucket;
  Page *displaced = *slot_of(cache, to);
  if (displaced != NULL) discard(cache, displaced);
  if (from == cache->stray_key) cache->stray_key = 0;
  if (to > cache->highest_key && cache->stray_key == 0) {
    cache->stray_key = to;
  } else {
    note_key(cache, to);
  }
  page->key = to;
  link_page(cache, page);
  pthread_mutex_unlock(&cache->mutex);
}

static void cache_truncate(sqlite3_pcache *handle, unsigned first_key) {
  Cache *cache = (Cache *)handle;
  if (cache->stock) return stock.xTruncate(cache->stock, first_key);
  pthread_mutex_lock(&cache->mutex);
  note_key(cache, cache->stray_key);
  cache->stray_key = 0;
  // SQLite asks this at the end of every commit, nearly always for nothing.
  if (first_key <= cache->highest_key) {
    unsigned span = cache->highest_key - first_key;
    for (unsigned step = 0; step <= span && step < cache->bucket_count; step++) {
      unsigned index = (first_key + step) & (cache->bucket_count - 1);
      for (Page *page = cache->buckets[index], *next; page != NULL; page = next) {
        next = page->next_in_bucket;
        if (page->key >= first_key) discard(cache, page);
      }
    }
    cache->highest_key = first_key > 0 ? first_key - 1 : 0;
  }
  pthread_mutex_unlock(&cache->mutex);
}

static sqlite3_pcache *cache_create(int page_size, int extra_size, int is_purgeable) {
  Cache *cache = calloc(1, sizeof *cache);
  if (cache == NULL) return NULL;
  // A database in memory has nowhere to read a page back from.
  if (current_budget == NULL || !is_purgeable ||
      (size_t)page_size + sizeof(Page) + (size_t)extra_size > coffer_block_size) {
    cache->stock = stock.xCreate(page_size, extra_size, is_purgeable);
  } else {
    cache->buckets = calloc(first_bucket_count, sizeof *cache->buckets);
  }
  if (cache->stock) return (sqlite3_pcache *)cache;
  if (cache->buckets == NULL) {
    free(cache);
    return NULL;
  }
  cache->bucket_count = first_bucket_count;
  cache->page_size = (size_t)page_size;
  cache->ring = (Page){.older = &cache->ring, .newer = &cache->ring, .last_use = UINT64_MAX};
  cache->pinned_ring = (Page){.older = &cache->pinned_ring, .newer = &cache->pinned_ring};
  note_oldest(cache);
  pthread_mutex_init(&cache->mutex, NULL);
  cache->budget = current_budget;
  cache->link = current_link;
  cache->link->cache = cache;
  pthread_mutex_lock(&cache->budget->mutex);
  cache->next = cache->budget->caches;
  cache->budget->caches = cache;
  pthread_mutex_unlock(&cache->budget->mutex);
  return (sqlite3_pcache *)cache;
}

static void cache_destroy(sqlite3_pcache *handle) {
  Cache *cache = (Cache *)handle;
  if (cache->stock) {
    stock.xDestroy(cache->stock);
  } else {
    pthread_mutex_lock(&cache->budget->mutex);
    Cache **link = &cache->budget->caches;
    while (*link != cache) link = &(*link)->next;
    *link = cache->next;
    pthread_mutex_unlock(&cache->budget->mutex);
    // To change the size of its pages, SQLite makes a new cache before it destroys the old one.
    if (cache->link->cache == cache) cache->link->cache = NULL;
    cache_truncate(handle, 0);
    coffer_heap_trim(&cache->budget->heap);
    pthread_mutex_destroy(&cache->mutex);
    free(cache->buckets);
  }
  free(cache);
}

static int cache_count(sqlite3_pcache *handle) {
  Cache *cache = (Cache *)handle;
  if (cache->stock) return stock.xPagecount(cache->stock);
  pthread_mutex_lock(&cache->mutex);
  int count = (int)cache->count;
  pthread_mutex_unlock(&cache->mutex);
  return count;
}

static void cache_resize(sqlite3_pcache *handle, int size) {
  Cache *cache = (Cache *)handle;
  if (cache->stock) stock.xCachesize(cache->stock, size);
}

static void cache_shrink(sqlite3_pcache *handle) {
  Cache *cache = (Cache *)handle;
  if (cache->stock) stock.xShrink(cache->stock);
}

// MARK: What a connection may ask

unsigned coffer_cache_pinned_count(const struct coffer_cache_link *link) {
  Cache *cache = link->cache;
  if (cache == NULL) return 0;
  pthread_mutex_lock(&cache->mutex);
  unsigned count = cache->pinned;
  pthread_mutex_unlock(&cache->mutex);
  return count;
}

unsigned coffer_cache_pinned_pages(const struct coffer_cache_link *link, unsigned *numbers, unsigned room) {
  Cache *cache = link->cache;
  if (cache == NULL) return 0;
  unsigned count = 0;
  pthread_mutex_lock(&cache->mutex);
  for (Page *page = cache->pinned_ring.older; page != &cache->pinned_ring && count < room; page = page->older) {
    numbers[count++] = page->key;
  }
  pthread_mutex_unlock(&cache->mutex);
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
  pthread_mutex_lock(&cache->mutex);
  Page *page = *slot_of(cache, number);
  size_t size = usable_page_size(cache);
  bool has_any = page == NULL || size == 0 || (number != 1 && coffer_page_has_remnants(page->base.pBuf, size));
  pthread_mutex_unlock(&cache->mutex);
  return has_any;
}

void coffer_cache_clear_remnants(const struct coffer_cache_link *link) {
  Cache *cache = link->cache;
  if (cache == NULL) return;
  pthread_mutex_lock(&cache->mutex);
  size_t size = usable_page_size(cache);
  for (Page *page = cache->pinned_ring.newer; size != 0 && page != &cache->pinned_ring; page = page->newer) {
    if (page->key != 1) coffer_page_clear_remnants(page->base.pBuf, size);
  }
  pthread_mutex_unlock(&cache->mutex);
}

// As with the allocator, this must come before SQLite starts.
__attribute__((constructor(before_sqlite_starts))) static void install_page_cache(void) {
  if (sqlite3_config(SQLITE_CONFIG_GETPCACHE2, &stock) != SQLITE_OK) return;
  sqlite3_pcache_methods2 methods = {
      1,           stock.pArg,  stock.xInit, stock.xShutdown, cache_create,   cache_resize,
      cache_count, cache_fetch, cache_unpin, cache_rekey,     cache_truncate, cache_destroy,
      cache_shrink,
  };
  sqlite3_config(SQLITE_CONFIG_PCACHE2, &methods);
}
