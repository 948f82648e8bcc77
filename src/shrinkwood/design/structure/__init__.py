"""What a table's names and values say of its rows: times, repeated units and series."""
