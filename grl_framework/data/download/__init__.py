"""Catalogue and download of the open datasets."""
