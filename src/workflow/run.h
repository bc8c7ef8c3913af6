/* One request's way through a workflow. Loop thread only. */
#pragma once

#include "workflow/workflows.h"

typedef struct td_run td_run;

/* A run ends in one `answer` or one `fail`, or else in its client's cancel. None of these is called
 * from inside `td_run_start`. */
typedef struct {
    /* Makes all of the start node's request but its sink, once that node's model is known. Later
     * nodes get the same, with other inputs. What it points to must last until the run ends. */
    bool (*read)(void *data, const td_model *start, td_request *request, td_error *err);
    /* Counts outputs that are held for later nodes, or refuses them. */
    bool (*hold)(void *data, size_t bytes, td_error *err);
    void (*release)(void *data, size_t bytes);
    /* The type is the last node's own, and may be empty. */
    void (*answer)(void *data, td_str content_type, td_str body);
    /* `at_node` tells a node's failure from the server's refusal. */
    void (*fail)(void *data, const td_error *err, bool at_node);
} td_run_client;

/* NULL if it is not accepted. */
td_run *td_run_start(td_workflow *w, const td_run_client *client, void *data, td_error *err);
/* The client has left. It is not called after this. */
void td_run_cancel(td_run *run);
