"""`evidence="simulate"`: risk from trying actions on copies of the env."""
