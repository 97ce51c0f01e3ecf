#include "page_remnants.h"

#include <string.h>

enum { inner_index = 2, inner_table = 5, leaf_index = 10, leaf_table = 13 };

struct span {
  size_t start, end;
};

static size_t two_bytes(const unsigned char *bytes) { return (size_t)bytes[0] << 8 | bytes[1]; }

size_t coffer_usable_page_size(const unsigned char *first_page, size_t page_size) {
  enum { reserve_offset = 20, page_count_offset = 28, vacuum_root_offset = 52 };
  // Every other kind of page begins with a page number, whose first byte is below 2 in a file under 128 GiB.
  // A file that vacuums itself has one more kind, which does not.
  bool is_small = first_page[page_count_offset] < inner_index;
  bool vacuums = two_bytes(first_page + vacuum_root_offset) || two_bytes(first_page + vacuum_root_offset + 2);
  bool is_header = memcmp(first_page, "SQLite format 3", 16) == 0;
  return is_header && is_small && !vacuums ? page_size - first_page[reserve_offset] : 0;
}

/// From the end of the cells' pointers to the first cell. Empty for a page that is no b-tree's, or not well formed.
static struct span gap(const unsigned char *page, size_t usable_size) {
  bool is_leaf = page[0] == leaf_index || page[0] == leaf_table;
  if (!is_leaf && page[0] != inner_index && page[0] != inner_table) return (struct span){0, 0};
  struct span gap = {(is_leaf ? 8 : 12) + 2 * two_bytes(page + 3), two_bytes(page + 5)};
  return gap.start <= gap.end && gap.end <= usable_size ? gap : (struct span){0, 0};
}

bool coffer_page_has_remnants(const unsigned char *page, size_t usable_size) {
  if (page[0] == inner_table) return false;
  struct span unused = gap(page, usable_size);
  unsigned char bits = 0;
  for (size_t offset = unused.start; offset < unused.end; offset++) bits |= page[offset];
  return bits != 0;
}

void coffer_page_clear_remnants(unsigned char *page, size_t usable_size) {
  struct span unused = gap(page, usable_size);
  memset(page + unused.start, 0, unused.end - unused.start);
}
