"""From a formula and a table to a fitted design, and from that to matrices."""
