"""Targets whose code is text in a language like C: one printer, and a dialect for each."""
