"""What runs in the judge's workers."""
