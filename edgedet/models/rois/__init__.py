"""The second stage of Faster R-CNN: proposals, their features, and the head that refines them.

Every shape is fixed and every operator standard, so an engine needs no plugin, and takes the same
time on any image.
"""
