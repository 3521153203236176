"""Functions that put an array's elements in new places."""

from duckdarray._functions.shaping import applying, editing, joining, matrices, padding, repeating
