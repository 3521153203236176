"""The only threads, with cancelling and progress."""

from duckdarray._pool.scheduler import check_cancelled, run, run_each, run_length

__all__ = ["check_cancelled", "run", "run_each", "run_length"]
