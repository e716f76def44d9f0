"""Necks. Each is built as `Neck(inputs, width, strides, **options)` on the backbone's levels.

It maps one tensor per input level to one per stride, all `width` channels wide, finest first.
Strides beyond the backbone's are extra levels that the neck makes itself.

One with the trait `laterals` also has `project(maps)`: each map at the neck's width, before fusion.
"""
