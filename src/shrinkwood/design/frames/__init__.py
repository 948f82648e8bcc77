"""The tables and arrays that users pass, under one view."""
