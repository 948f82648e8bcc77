"""The further statistics that only the pages show."""
