/* simulation               the histories that every change must pass
 * simulation FIRST COUNT   those of other seeds
 * simulation SEED          one history, with every event and the server's log */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "world.h"

enum { USUAL_COUNT = 1000 };

uint64_t sim_tally[SEEN_COUNT];
static char replay[256];

static const char *const seen_names[SEEN_COUNT] = {
    [SEEN_ANSWER] = "requests answered",
    [SEEN_CANCEL] = "requests left by their callers",
    [SEEN_QUEUE_FULL] = "requests refused for room",
    [SEEN_UNAVAILABLE] = "requests that no worker could serve",
    [SEEN_EXPIRY] = "requests expired",
    [SEEN_LOST_WITH_WORKER] = "requests lost with their worker",
    [SEEN_HAND_OVER] = "requests handed to a replacement",
    [SEEN_PAUSE] = "streams paused",
    [SEEN_SKIPPED_BATCH] = "batches taken back",
    [SEEN_FAILED_LOAD] = "loads failed",
    [SEEN_GIVEN_UP] = "workers given up",
    [SEEN_SILENCE_ENDED] = "workers killed for silence",
    [SEEN_DRAIN_CUT] = "workers killed at the end of a drain",
    [SEEN_GROWTH] = "workers added for load",
    [SEEN_SHRINKING] = "workers taken away as spare",
    [SEEN_SLEEP] = "models unloaded as idle",
};

void sim_fail(const char *format, ...) {
    va_list args;
    va_start(args, format);
    printf("At %" PRIu64 " us: ", world.now_us);
    vprintf(format, args);
    va_end(args);
    putchar('\n');
    abort();
}

/* A failed assertion of the server's names the seed too. */
static void on_crash(int signal_number) {
    (void)signal_number;
    _exit(write(STDOUT_FILENO, replay, strlen(replay)) < 0 ? 2 : 1);
}

int main(int argc, char **argv) {
    int64_t first = 0, count = argc == 2 ? 1 : USUAL_COUNT;
    if (argc > 3 || (argc > 1 && !td_str_to_int(td_str_of(argv[1]), &first)) ||
        (argc > 2 && !td_str_to_int(td_str_of(argv[2]), &count)) || first < 0 || count < 1) {
        puts("usage: simulation [SEED | FIRST_SEED COUNT]");
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    signal(SIGABRT, on_crash);
    signal(SIGSEGV, on_crash);
    for (uint64_t seed = (uint64_t)first; seed - (uint64_t)first < (uint64_t)count; seed++) {
        snprintf(replay, sizeof replay, "To see this history: %.200s %" PRIu64 "\n", argv[0], seed);
        sim_live(seed, argc == 2);
    }
    printf("%10" PRId64 " histories\n", count);
    bool reached_all = true;
    for (size_t i = 0; i < SEEN_COUNT; i++) {
        printf("%10" PRIu64 " %s\n", sim_tally[i], seen_names[i]);
        reached_all &= sim_tally[i] > 0;
    }
    return reached_all || count < USUAL_COUNT ? 0 : 1;
}
