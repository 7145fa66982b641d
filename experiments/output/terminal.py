"""Other people's text, made safe to print."""


def visible(text: object) -> str:
    """One line, with escape codes and other unprintable characters spelt out, not obeyed."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def indented(text: object) -> str:
    """Several lines, each set in so that none can pass for a line of ours."""
    return "\n".join(f"    {visible(line)}".rstrip() for line in str(text).splitlines())
