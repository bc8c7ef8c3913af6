/* What this folder's files call of each other. Private to it. */
#pragma once

#include "model/ends.h"
#include "model/worker.h"

/* model.c: something about the workers changed. */
void td_model_changed(td_model *m);
/* Keeps a copy. False if it is the same as the failure before. */
bool td_model_note_failure(td_model *m, const td_error *err);

/* pool.c: brings the workers to the model's target, and refuses what none can serve. */
void td_pool_reconcile(td_model *m);
/* Whether a worker that is to stay can serve, or is expected to. */
bool td_pool_has_hope(const td_model *m);
unsigned td_pool_free_place(const td_model *m);
/* Confines the worker to its share of the cores, if the model asks for that. */
void td_pool_pin(const td_worker *w);

/* elastic.c */
void td_elastic_tick(void *model);
/* The model's limits have been set, and it is wanted awake. */
void td_elastic_reset(td_model *m);
/* Before it is queued. */
void td_elastic_note_request(td_model *m);
/* For a worker that is not listed yet. */
int td_elastic_assign_gpu(td_model *m);
/* As many as may run at once without anyone scaling it. */
unsigned td_elastic_most_workers(const td_model *m);

/* sequence.c: sets the job's sequence, from the request's headers. */
bool td_sequence_join(td_request *request, td_model *m, uint64_t now_us, td_error *err);
/* What the handler is told of a sequence whose id the server made. */
void td_sequence_add_opening_headers(td_buf *block, const td_request *request);
/* Closes the sequences that the handler names. */
void td_sequence_read_ends(td_model *m, td_str response_headers);
bool td_sequence_fail_lost(const td_model *m, td_error *err);

/* understudy.c */
#define TD_TORCHSCRIPT_HANDLER "ts.torch_handler._torchscript_file"
/* Gives a model that is only a file a handler, if Python has one that answers alike. */
bool td_understudy_adopts(td_model *m);
/* Whether this failure to load has made it a Python model. */
bool td_understudy_takes_over(td_worker *failed, const td_error *cause);
/* As `td_request_submit`, for a native model that has a handler too. */
bool td_understudy_submit(td_request *request, td_model *m, td_error *err);
/* Its worker, if that had failed, tries again along with the model's own. */
void td_understudy_retry(td_model *m);
/* Stops or removes it once the model has been, and has drained. They share the time limit. */
void td_understudy_follow(td_model *m);

/* template.c: whether a worker that is to start should wait to be forked. */
bool td_template_will_fork(td_model *m);
/* Makes the worker the seed of a new template. Returns the seed's end of their socket, which the
 * caller closes, or -1 if the model is to have none. */
int td_template_sow(const td_worker *w);
/* For the seed's LOAD. */
const char *td_template_kind(const td_model *m);
/* The worker is ready, or will never be: if it is the seed, no template is coming any more. */
void td_template_note_load_end(const td_worker *w);
/* Gets the workers that wait a process, one way or the other. */
void td_template_follow(td_model *m);
void td_template_drop(td_model *m);
/* Names the setting in the log, once, if it would have shortened this load. */
void td_template_advise(const td_worker *w, uint64_t load_us);

/* environment.c: a new array of strings, ending in NULL. */
char **td_environment_new(const td_worker *w);
/* The compute threads of one of the model's processes. */
unsigned td_thread_share(const td_model *m);

/* dispatch.c */
void td_dispatch_pump(void *model);
/* Both end the request; `reply` only if it is the last. */
void td_dispatch_reply(td_request *request, const td_reply *reply);
void td_dispatch_fail(td_request *request, const td_error *err);
/* A native worker could not read it, which `err` tells its caller if the model has no handler. */
void td_dispatch_pass_on(td_request *request, const td_error *err);

/* worker.c */
void td_worker_add(td_model *m);
/* Takes no more work, and goes when it has none, or at `deadline_us`. May free the worker. */
void td_worker_retire(td_worker *w, uint64_t deadline_us);
/* Forgets its failures, and starts now if it was waiting or given up. */
void td_worker_retry(td_worker *w);
/* If it is loading, kills it and starts it again, which counts as no failure. */
void td_worker_start_over(td_worker *w);
/* For a worker that awaits the template. On success the first takes what it needs of `ends`. */
bool td_worker_take_fork(td_worker *w, pid_t pid, td_ends *ends, td_error *err);
void td_worker_start_afresh(td_worker *w);
void td_worker_loaded(td_worker *w);
/* Its lane may have emptied. */
void td_worker_batch_ended(td_worker *w);
void td_worker_recall(td_worker *w);
/* Kills it. `cause` goes to the batch that had started, or is the reason that loading failed. */
void td_worker_abort(td_worker *w, const td_error *cause);

/* launch.c: starts the process and sends LOAD. */
bool td_launch(td_worker *w, bool may_seed, td_error *err);
/* The same for a process that the template has forked. */
bool td_launch_forked(td_worker *w, pid_t pid, td_ends *ends, td_error *err);

/* frames.c */
void td_frames_send_batch(td_worker *w, const td_batch *batch);
/* Tells a worker that holds several batches that nobody waits for this result any more. */
void td_frames_send_cancel(td_worker *w, const td_batch *batch, uint32_t index);
void td_frames_receive(void *worker, const td_frame *frame);

static inline td_request *td_request_of(td_job *job) {
    return TD_CONTAINER(job, td_request, job);
}
