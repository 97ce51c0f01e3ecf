#include "page_changes.h"

#include <stdlib.h>

// The log's format, for the one size of page that a vault's files have.
enum { log_header_size = 32, frame_header_size = 24, page_size = 4096, frame_size = frame_header_size + page_size };

static uint32_t four_bytes(const unsigned char *bytes) {
  return (uint32_t)bytes[0] << 24 | (uint32_t)bytes[1] << 16 | (uint32_t)bytes[2] << 8 | bytes[3];
}

void coffer_changes_init(struct coffer_changes *changes) {
  *changes = (struct coffer_changes){0};
  pthread_mutex_init(&changes->mutex, NULL);
}

void coffer_changes_destroy(struct coffer_changes *changes) {
  pthread_mutex_destroy(&changes->mutex);
  free(changes->pages);
}

uint64_t coffer_changes_end(struct coffer_changes *changes) {
  pthread_mutex_lock(&changes->mutex);
  uint64_t end = changes->end;
  pthread_mutex_unlock(&changes->mutex);
  return end;
}

void coffer_changes_note_doubt(struct coffer_changes *changes) {
  pthread_mutex_lock(&changes->mutex);
  changes->end += coffer_changes_kept + 1;
  pthread_mutex_unlock(&changes->mutex);
}

/// `page_count` is 0 unless the frame ends a commit. False if the list cannot tell what the frame changes.
static bool add_frame(struct coffer_changes *changes, uint32_t page, uint32_t page_count) {
  pthread_mutex_lock(&changes->mutex);
  if (changes->pages == NULL) changes->pages = calloc(coffer_changes_kept, sizeof *changes->pages);
  bool is_listed = changes->pages != NULL;
  if (is_listed) changes->pages[changes->end++ % coffer_changes_kept] = page;
  bool has_shrunk = page_count != 0 && page_count < changes->page_count;
  if (page_count != 0) changes->page_count = page_count;
  pthread_mutex_unlock(&changes->mutex);
  return is_listed && !has_shrunk;
}

void coffer_changes_note_write(struct coffer_changes *changes, const unsigned char *bytes, int count, int64_t offset) {
  int64_t place = offset < log_header_size ? -1 : (offset - log_header_size) % frame_size;
  if (offset == 0 && count == log_header_size) return;
  // SQLite writes a page without its header only over a frame of the same page, in the same transaction.
  if (place == frame_header_size && count == page_size) return;
  if (place == 0 && count == frame_header_size && add_frame(changes, four_bytes(bytes), four_bytes(bytes + 4))) return;
  coffer_changes_note_doubt(changes);
}

bool coffer_changes_visit(struct coffer_changes *changes, uint64_t cursor, void (*drop)(void *, unsigned), void *context) {
  pthread_mutex_lock(&changes->mutex);
  bool reaches_back = changes->end - cursor <= coffer_changes_kept;
  for (; reaches_back && cursor < changes->end; cursor++) drop(context, changes->pages[cursor % coffer_changes_kept]);
  pthread_mutex_unlock(&changes->mutex);
  return reaches_back;
}
