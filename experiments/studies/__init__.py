"""Studies: many seeded runs, as independent jobs, made into a table and a figure."""
