"""Sorting, searching and sets."""

from duckdarray._functions.ordering import searching, sets, sorting, unique
