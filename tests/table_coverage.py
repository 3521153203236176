"""A full run fails unless the tests call every entry of the dispatch table with no fallback."""

import pytest

import duckdarray as dk
from duckdarray._array import dispatch
from duckdarray._array.table import complete_table, entry_for

TABLE = complete_table()
reached = set()


def label(key):
    return f"{getattr(key, '__module__', 'numpy')}.{getattr(key, '__qualname__', key.__name__)}"


def recording(key):
    """Count lookups, which do not depend on the examples that Hypothesis happens to draw."""
    if key in TABLE and dk.get_options().fallback == "raise":
        reached.add(label(key))
    return entry_for(key)


def is_full_run(config):
    chosen = config.option.keyword or config.option.markexpr or config.option.collectonly
    return config.args_source == pytest.Config.ArgsSource.TESTPATHS and not chosen


def pytest_configure():
    dispatch.entry_for = recording


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node):
    reached.update(getattr(node, "workeroutput", {}).get("reached", ()))


def pytest_sessionfinish(session):
    config = session.config
    if hasattr(config, "workeroutput"):
        config.workeroutput["reached"] = sorted(reached)
    elif session.exitstatus == pytest.ExitCode.OK and is_full_run(config):
        if missed := sorted(set(map(label, TABLE)) - reached):
            print(f"\nNo test calls these with fallback='raise': {', '.join(missed)}")
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
