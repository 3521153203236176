"""Running totals, differences and other work along one axis."""

from duckdarray._functions.scans import cumulative, differences, segments, stencils
