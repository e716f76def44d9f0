"""Keeping other libraries' advice to their own users off our users' screens."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def quietly() -> Iterator[None]:
    """Mute warnings, and log records below errors."""
    previous = logging.root.manager.disable
    # Without a handler, a bare logging.warning() would configure the caller's root logger.
    handler = logging.NullHandler()
    logging.root.addHandler(handler)
    logging.disable(max(previous, logging.WARNING))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(previous)
        logging.root.removeHandler(handler)
