class UserError(Exception):
    """A fault that the user can mend. Its text is one line: the cause, then the remedy."""
