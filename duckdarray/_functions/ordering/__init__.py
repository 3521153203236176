"""Sorting, searching and sets."""

from duckdarray._functions.ordering import sorting, unique  # noqa: F401
