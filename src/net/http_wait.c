/* How a call waits for its answer.
 *
 * To suspend a connection and resume it costs three system calls, a quarter of all that a small
 * request costs. A call whose answer may come soon therefore stands by instead: the daemon asks
 * for its answer again in every run. It is suspended once those visits have cost as much as that.
 * While any call stands by, the daemon's time-out is zero and tells nothing. */
#include "net/http_private.h"

enum { MOST_VISITS = 48 };
/* With fewer the loop sleeps often, and standing by adds a sixth to a lone client's latency. */
enum { LEAST_CALLS = 6 };
#define QUICK_US (2 * TD_MS)

static void set_pace(td_http_call *call, td_http_pace pace) {
    call->listener->calls[call->pace]--;
    call->listener->calls[pace]++;
    call->pace = pace;
}

void td_http_await(td_http_call *call) {
    uint64_t now_us = call->listener->run_us;
    if (!call->visits++) call->awaited_us = now_us;
    bool is_quiet = call->visits == 1 && call->listener->http->call_count < LEAST_CALLS;
    if (is_quiet || call->connection->was_slow || call->visits > MOST_VISITS ||
        now_us - call->awaited_us >= QUICK_US) {
        td_http_suspend(call);
    } else {
        set_pace(call, TD_HTTP_STANDING_BY);
    }
}

void td_http_suspend(td_http_call *call) {
    set_pace(call, TD_HTTP_SUSPENDED);
    MHD_suspend_connection(call->mhd);
}

void td_http_resume(td_http_call *call) {
    if (call->pace == TD_HTTP_MOVING) return;
    call->connection->was_slow = td_now_us() - call->awaited_us >= QUICK_US;
    if (call->pace == TD_HTTP_SUSPENDED) MHD_resume_connection(call->mhd);
    set_pace(call, TD_HTTP_MOVING);
    td_task_post(call->listener->http->loop, &call->listener->run);
}
