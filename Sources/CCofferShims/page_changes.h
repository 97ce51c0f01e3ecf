// Which pages of one database have been written to its log, in order, so that a cache can outlive a commit.
//
// When SQLite begins a read and finds that the log has changed, it empties the connection's cache. With this list
// the cache drops only the pages from its cursor to the list's end. The cursor then moves to the position of the new
// snapshot, and no further: later pages may not be in that snapshot, and must be dropped again next time.
//
// The list lasts as long as any connection has the file. No other process can write meanwhile, and a log is cut
// back only with every connection closed.
#ifndef COFFER_PAGE_CHANGES_H
#define COFFER_PAGE_CHANGES_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

enum { coffer_changes_kept = 16384 };

struct coffer_changes {
  pthread_mutex_t mutex;
  /// A ring of the last `coffer_changes_kept` page numbers, made at the first.
  uint32_t *pages;
  /// How many there have been.
  uint64_t end;
  /// The size of the database, in pages, after the last commit.
  uint32_t page_count;
};

void coffer_changes_init(struct coffer_changes *changes);
void coffer_changes_destroy(struct coffer_changes *changes);
uint64_t coffer_changes_end(struct coffer_changes *changes);

/// Call before each write to the log.
void coffer_changes_note_write(struct coffer_changes *changes, const unsigned char *bytes, int count, int64_t offset);

/// Makes every cursor fall off the list, so that each cache drops everything.
void coffer_changes_note_doubt(struct coffer_changes *changes);

/// Calls `drop` for each page from `cursor` on. False, without a call, if the list no longer reaches back so far.
bool coffer_changes_visit(struct coffer_changes *changes, uint64_t cursor, void (*drop)(void *, unsigned), void *context);

#endif
