"""Plot functions, a module for each topic. `report.catalog` finds those marked `@plot`."""
