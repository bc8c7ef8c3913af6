/* Zips in memory whose entries are stored, not compressed, as torch writes them. libarchive would
 * add 12 ms and its dependencies' memory to the start of every native worker. */
#pragma once

#include "base/error.h"
#include "tensor/writer.h"

/* The entry `name` in the archive's one top folder, which is named after the file that was saved.
 * If there is none, `content->ptr` is NULL. Checksums are not read: torch may leave them out. */
bool td_zip_find(td_str zip, td_str name, td_str *content, td_error *err);
/* Of names and contents, which total under 4 GiB unless they are over the writer's limit. */
void td_zip_write(td_writer *w, const td_pair *entries, size_t count);
