"""Moments, quantiles and histograms."""

from duckdarray._functions.statistics import histograms, moments, nans, quantiles
