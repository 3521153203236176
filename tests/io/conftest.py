import pytest


@pytest.fixture
def path(tmp_path):
    return tmp_path / "array.b2nd"


@pytest.fixture(scope="module")
def shared_path(tmp_path_factory):
    """A path for property tests, whose examples each replace the file."""
    return tmp_path_factory.mktemp("examples") / "array.b2nd"
