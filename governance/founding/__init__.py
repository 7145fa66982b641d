"""What `govern` does before the first step: checks its keywords, and chooses the evidence."""
