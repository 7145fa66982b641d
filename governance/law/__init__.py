"""What binds an agent: the constitution, contracts, motions, and the bans in force."""
