"""A moment of the soak, so that it stays runnable."""

from tests.helpers import on_linux
from tests.soak import THREADS, soak


@on_linux
def test_threads_and_processes_lose_nothing():
    assert all(steps >= THREADS for steps, _ in soak(1))
