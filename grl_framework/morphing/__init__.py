"""Morphing of whole photos, for `grl morph` and `grl data morph`."""
