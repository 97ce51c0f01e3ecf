#include "log_views.h"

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

static void copy_tables(struct region *to, const struct region *from) {
  // Entries for later frames may be changing. A reader passes over them, and no earlier entry depends on one.
  copy_words(to->tables, from->tables, table_words);
}

// A checkpoint passes over a page whose last frame it may not copy yet, and still counts that page's earlier frames as
// copied. Only a reader that sees the last frame may believe the count.
static void publish_copied_frames(struct region *published, const struct region *live) {
  uint32_t copied, frames;
  copy_words(&copied, &live->copied_frames, 1);
  copy_words(&frames, &live->headers[1][frames_word], 1);
  if (frames == published->headers[0][frames_word]) copy_words(&published->copied_frames, &copied, 1);
}

void log_views_publish(const uint32_t *header, const void *live, void *published) {
  copy_tables(published, live);
  write_header(published, header);
  publish_copied_frames(published, live);
}

void log_views_forget_copying(void *live, void *published) {
  const uint32_t none = 0;
  copy_words(&((struct region *)live)->copied_frames, &none, 1);
  copy_words(&((struct region *)published)->copied_frames, &none, 1);
}

void log_views_carry_over(unsigned slots, bool is_live, void *live, void *published) {
  const struct region *own = is_live ? live : published;
  struct region *other = is_live ? published : live;
  const unsigned log_readers = ((1u << (read_slot_count - 1)) - 1) << (first_read_slot + 1);
  bool has_recovered = slots & 1u << recovery_slot;
  bool has_restarted = (slots & log_readers) == log_readers && own->headers[0][frames_word] == 0;

  if (has_recovered) copy_tables(other, own);
  if (has_restarted) write_header(other, own->headers[0]);
  if (has_recovered || has_restarted) copy_words(&other->copied_frames, &own->copied_frames, 1);
  for (int mark = 1; mark < read_slot_count; mark++) {
    if (slots & 1u << (first_read_slot + mark)) copy_words(&other->read_marks[mark], &own->read_marks[mark], 1);
  }
  if (has_recovered) write_header(other, own->headers[0]);
  if (is_live && slots & 1u << first_read_slot) publish_copied_frames(published, live);
}
