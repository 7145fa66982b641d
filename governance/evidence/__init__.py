"""Where the members' evidence comes from."""
