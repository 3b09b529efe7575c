"""Dataset index, identity-disjoint splits, the audit and downloads."""
