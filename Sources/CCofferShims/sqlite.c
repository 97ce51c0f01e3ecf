#define _GNU_SOURCE
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "../CSQLCipher/shim.h"
#include "CCofferShims.h"

static bool installed;

static void *wiping_malloc(int size) { return malloc((size_t)size); }

static int wiping_size(void *block) { return (int)malloc_usable_size(block); }

static void wiping_free(void *block) {
  if (block == NULL) return;
  explicit_bzero(block, malloc_usable_size(block));
  free(block);
}

// The C library's realloc may move a block and leave its old bytes behind.
static void *wiping_realloc(void *block, int size) {
  size_t held = malloc_usable_size(block);
  if ((size_t)size <= held && (size_t)size >= held / 2) return block;
  void *moved = malloc((size_t)size);
  if (moved == NULL) return NULL;
  memcpy(moved, block, (size_t)size < held ? (size_t)size : held);
  wiping_free(block);
  return moved;
}

static int wiping_roundup(int size) { return (size + 7) & ~7; }

static int wiping_init(void *context) { return SQLITE_OK; }

static void wiping_shutdown(void *context) {}

// SQLite takes an allocator only before it starts, and other code in the process may start it.
__attribute__((constructor(before_sqlite_starts))) static void install_allocator(void) {
  static sqlite3_mem_methods methods = {
      wiping_malloc,  wiping_free, wiping_realloc,  wiping_size,
      wiping_roundup, wiping_init, wiping_shutdown, NULL,
  };
  installed = sqlite3_config(SQLITE_CONFIG_MALLOC, &methods) == SQLITE_OK;
  // Its statistics put one mutex around every allocation of every connection.
  sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
}

bool coffer_allocator_is_installed(void) { return installed; }

int coffer_db_config(void *connection, int option, bool on) {
  return sqlite3_db_config(connection, option, on ? 1 : 0, NULL);
}
