"""The subcommands of `govgym`.

Each module lists its click commands in `COMMANDS`, and imports anything heavier than click inside
the command's body, so that `govgym --help` stays instant.
"""
