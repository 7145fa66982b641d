"""`evidence="model"`: exact risk from an env's transition table."""
