"""Labelled images: one reader per format, and the generated set."""
