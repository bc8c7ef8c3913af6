/* An intrusive, circular, doubly linked list. A list is a link that stands for its two ends. */
#pragma once

#include <stdbool.h>

#include "base/mem.h"

typedef struct td_link {
    struct td_link *prev, *next;
} td_link;

static inline void td_list_init(td_link *list) {
    list->prev = list->next = list;
}

static inline bool td_list_empty(const td_link *list) {
    return list->next == list;
}

/* Before the list itself means at its end. */
static inline void td_list_insert_before(td_link *at, td_link *link) {
    link->prev = at->prev;
    link->next = at;
    at->prev->next = link;
    at->prev = link;
}

static inline void td_list_append(td_link *list, td_link *link) {
    td_list_insert_before(list, link);
}

/* False for a link that is all zeros or was removed. */
static inline bool td_linked(const td_link *link) {
    return link->next != NULL;
}

/* Does nothing to a link that is in no list. */
static inline void td_list_remove(td_link *link) {
    if (!td_linked(link)) return;
    link->prev->next = link->next;
    link->next->prev = link->prev;
    link->prev = link->next = NULL;
}

/* Removes and returns the first link; NULL if there is none. */
static inline td_link *td_list_pop(td_link *list) {
    td_link *first = list->next;
    if (first == list) return NULL;
    list->next = first->next;
    first->next->prev = list;
    first->prev = first->next = NULL;
    return first;
}

static inline void *td_list_item(const td_link *list, td_link *link, size_t offset) {
    return link == list ? NULL : (char *)link - offset;
}

/* The body may remove or free `item`, but no other. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a type cannot stand in parentheses */
#define TD_EACH(type, item, list, member)                                                          \
    for (type *item = td_list_item(list, (list)->next, offsetof(type, member)),                    \
              *item##_next = NULL;                                                                 \
         item && (item##_next = td_list_item(list, item->member.next, offsetof(type, member)), 1); \
         item = item##_next)
/* NOLINTEND(bugprone-macro-parentheses) */
