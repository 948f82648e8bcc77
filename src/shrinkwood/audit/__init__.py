"""Findings: what not to trust."""
