"""`evidence="learn"`: risk learned online, from harm that happened."""
