"""Many settings at once, cached and corrected for their number."""
