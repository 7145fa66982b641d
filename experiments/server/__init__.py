"""The HTTP routes and the page where people vote."""
