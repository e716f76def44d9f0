"""Heads. Each is built as `Head(levels, classes)` from the neck's levels.

Its `decoder()` is the module that turns its raw maps into `Predictions`. The two are separate
stages because engines keep decoding in FP32.
"""
