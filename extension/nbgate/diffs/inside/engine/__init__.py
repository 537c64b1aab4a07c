"""The comparison of two tables, whatever their format. `report` is the way in."""
