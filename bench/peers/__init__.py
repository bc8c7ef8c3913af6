"""Each peer's own way to run `work`. These files are loaded by the peers, in their environments.

They read BENCH_WORK, BENCH_MODEL, BENCH_WORKERS, BENCH_BATCH_SIZE, BENCH_DELAY_MS and BENCH_PORT.
"""
