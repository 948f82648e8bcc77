"""Times to an event: Cox's regression, and Kaplan and Meier's curves."""
