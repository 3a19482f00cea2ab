"""Tests a device against promise 2, and its atomics.

programs  random divergent kernels, as Python source
model     what promise 2 says that they give; it shares no code with the compiler
running   what a device gives
shrink    the smallest program that still fails
atomics   the basics of atomic operations
"""
