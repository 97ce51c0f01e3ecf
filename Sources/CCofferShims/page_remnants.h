// The bytes of a b-tree page that are not in use. With secure_delete SQLite zeroes a cell that it deletes, but not
// the copies of cells that it leaves behind as it rearranges a page. The layout is that of SQLite's file format.
#ifndef COFFER_PAGE_REMNANTS_H
#define COFFER_PAGE_REMNANTS_H

#include <stdbool.h>
#include <stddef.h>

/// Whether the pages of a file with this first page can be told apart by their contents. If so, how many bytes
/// of each are SQLite's; otherwise 0.
size_t coffer_usable_page_size(const unsigned char *first_page, size_t page_size);

/// For any page but the first. The inner pages of a table count as having none: they hold only row numbers.
bool coffer_page_has_remnants(const unsigned char *page, size_t usable_size);

/// For any page but the first. One that is no b-tree page stays as it is.
void coffer_page_clear_remnants(unsigned char *page, size_t usable_size);

#endif
