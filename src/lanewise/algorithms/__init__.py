"""Parallel algorithms for any device. None waits without bound for another workgroup."""

from lanewise.algorithms.lookback import look_back, look_back_states
from lanewise.algorithms.reduction import reduce
from lanewise.algorithms.scan import exclusive_scan, inclusive_scan

__all__ = ["exclusive_scan", "inclusive_scan", "look_back", "look_back_states", "reduce"]
