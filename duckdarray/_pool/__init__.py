"""The only threads, with cancelling and progress."""

from duckdarray._pool.blas import run_blas, single_threaded
from duckdarray._pool.scheduler import check_cancelled, needed_locks, run, run_each, run_length
