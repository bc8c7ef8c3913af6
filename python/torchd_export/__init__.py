"""The converting half of `torchd export`; src/export opens the model and packs the result.

Only `main` and `job` may be imported before torch is known to be installed.
"""
