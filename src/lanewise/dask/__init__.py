"""`lanewise.algorithms` over Dask arrays. Results are lazy, and each worker uses its own device."""

from lanewise.dask.sorting import sort
from lanewise.dask.streaming import exclusive_scan, histogram, inclusive_scan, reduce, select

__all__ = ["exclusive_scan", "histogram", "inclusive_scan", "reduce", "select", "sort"]
