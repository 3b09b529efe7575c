"""Decoding of image files, PDFs and ISO face records to upright sRGB arrays."""
