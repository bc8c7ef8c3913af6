"""`make soak`: millions of mixed requests to one server, while its workers and clients fail.

models    what is served; `handler.py` and `plugin.c` record what each worker has started
mix       the kinds of request, in the `forms` of each protocol
traffic   sends them, through `http1`, `http2` and grpcio
faults    kills, stops and hangs workers; scales, replaces and unregisters models
ledger    how each request ended, with its answer checked against it
audit     holds the ledger against the workers' records and the server's counters
run       the whole, with the server's footprint before and after
"""
