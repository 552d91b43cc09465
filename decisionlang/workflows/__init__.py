"""What runs the pipeline many times."""
