"""Fonts for the plot's image, whose own has no Chinese, say, or Thai."""

from contextlib import suppress

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

from edgedet.escaping import escaped

USUAL = "DejaVu Sans"


def fonts_for(text: str) -> tuple[list[str], dict[int, str]]:
    """Families that together draw the text, and escapes for what no installed font draws."""
    manager, families = font_manager.fontManager, [USUAL]
    lacking = set(map(ord, text)) - FT2Font(manager.findfont(USUAL)).get_charmap().keys()
    for path in sorted(font_manager.findSystemFonts()) if lacking else ():
        with suppress(OSError, RuntimeError):  # such as a font of bitmaps
            font = FT2Font(path)
            if drawn := lacking & font.get_charmap().keys():
                manager.addfont(path)  # Its cache lacks fonts that were installed later.
                families.append(font.family_name)
                lacking -= drawn
    return families, {code: escaped(chr(code)) for code in lacking}
