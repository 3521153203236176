"""Moments, quantiles and histograms."""

from duckdarray._functions.statistics import moments, nans, quantiles  # noqa: F401
