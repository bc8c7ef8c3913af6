/* Spans, and their way out of the process. */
typedef struct td_tracer td_tracer;
