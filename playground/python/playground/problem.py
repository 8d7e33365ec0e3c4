"""An error that is the visitor's to mend."""


class Problem(Exception):
    """The page shows the message as it is, and marks `line` in the editor."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


class Missing(Problem):
    """Nothing is wrong, but the visitor has yet to supply something."""
