/* Puts a new archive in its place in one step: a reader finds the old one or the new one, whole. */
#pragma once

#include "archive/pack.h"

/* Packs into a hidden folder beside `contents->target`, and moves the result out. A failure leaves
 * nothing new, and what a killed run left is removed. Without `replace`, a target that appears
 * meanwhile is kept. Blocks. */
bool td_publish(const td_contents *contents, const td_pack_args *args, bool replace, td_error *err);
