"""Parallel algorithms for any device. None waits without bound for another workgroup."""

from lanewise.algorithms.compaction import partition, select, select_indices, unique
from lanewise.algorithms.histograms import histogram
from lanewise.algorithms.lookback import look_back, look_back_states
from lanewise.algorithms.reduction import reduce
from lanewise.algorithms.scan import exclusive_scan, inclusive_scan, segmented_scan
from lanewise.algorithms.segments import reduce_by_key
from lanewise.algorithms.sorting import argsort, sort, sort_by_key
from lanewise.algorithms.transposition import transpose_bits

__all__ = [
    "argsort",
    "exclusive_scan",
    "histogram",
    "inclusive_scan",
    "look_back",
    "look_back_states",
    "partition",
    "reduce",
    "reduce_by_key",
    "segmented_scan",
    "select",
    "select_indices",
    "sort",
    "sort_by_key",
    "transpose_bits",
    "unique",
]
