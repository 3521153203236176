from tests.helpers import on_linux, run_python


@on_linux
def test_an_array_takes_little_more_of_the_process_than_it_stores():
    printed = run_python(
        """
        import duckdarray as dk
        from benchmarks.backends import Duck, Source
        from benchmarks.datasets import climate
        from benchmarks.measure import measure, rss
        dk.set_options(threads=2)
        backend, values = Duck("compressed"), climate()
        before = rss()
        a, cost = measure(backend.build, Source(values, (268_000, 1000)))
        print((cost.peak - before) / a.stored_nbytes)
        """
    )
    assert float(printed) < 1.13
