"""From profiles to a table, a plot and a page."""
