"""How the law changes: a motion's vote, the council's approval, its wait and its effect."""
