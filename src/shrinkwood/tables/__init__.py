"""Files to typed pandas frames, and result tables to files."""
