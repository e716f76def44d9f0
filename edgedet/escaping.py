"""Users' text, made safe to show."""

import re

# Control codes, the marks that reorder text, and the halves that stand for a file name's raw bytes.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """With those spelt out, so that neither a terminal nor a page obeys them."""
    return _UNSAFE.sub(lambda found: escaped(found[0]), text)


def escaped(text: str) -> str:
    return text.encode("unicode_escape").decode()
