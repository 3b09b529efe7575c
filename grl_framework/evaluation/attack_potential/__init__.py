"""Morphing attack potential (ISO/IEC 20059) and related match rates."""
