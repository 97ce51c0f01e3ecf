#include "log_views.h"

#include <stdbool.h>
#include <stddef.h>

// The layout is documented as part of the WAL format.
struct region {
  uint32_t headers[2][index_header_words];
  uint32_t copied_frames;
  uint32_t read_marks[read_slot_count];
  uint32_t unused[4];
  uint32_t tables[(index_region_size - 136) / 4];
};
_Static_assert(offsetof(struct region, tables) == 136 && sizeof(struct region) == index_region_size, "");

enum { frames_word = 4, table_words = sizeof((struct region *)0)->tables / 4 };

// SQLite reads and writes these beside us by design, a word at a time.
__attribute__((no_sanitize("thread"))) static void copy_words(volatile uint32_t *to, const volatile uint32_t *from,
                                                              size_t count) {
  for (size_t index = 0; index < count; index++) to[index] = from[index];
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

// In SQLite's order, by which a reader tells a header that is half written.
static void write_header(struct region *region, const uint32_t *header) {
  copy_words(region->headers[1], header, index_header_words);
  copy_words(region->headers[0], header, index_header_words);
}

void log_views_publish(const uint32_t *header, const void *live, void *published) {
  // Entries for later frames may be changing. A reader passes over them, and no earlier entry depends on one.
  copy_words(((struct region *)published)->tables, ((const struct region *)live)->tables, table_words);
  write_header(published, header);
}

void log_views_carry_over(unsigned slots, const void *from, void *to) {
  const struct region *source = from;
  struct region *target = to;
  const unsigned log_readers = ((1u << (read_slot_count - 1)) - 1) << (first_read_slot + 1);
  bool has_recovered = slots & 1u << recovery_slot;
  bool has_restarted = (slots & log_readers) == log_readers && source->headers[0][frames_word] == 0;

  if (has_restarted) write_header(target, source->headers[0]);
  if (has_recovered || has_restarted || slots & 1u << first_read_slot) {
    copy_words(&target->copied_frames, &source->copied_frames, 1);
  }
  for (int mark = 1; mark < read_slot_count; mark++) {
    if (slots & 1u << (first_read_slot + mark)) copy_words(&target->read_marks[mark], &source->read_marks[mark], 1);
  }
  if (has_recovered) log_views_publish(source->headers[0], source, target);
}
