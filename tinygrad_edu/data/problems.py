"""Errors about a file that know which options would get past them."""


class Problem(ValueError):
    """One fault or doubt. `options` settle it; without any, the file has to be corrected."""

    def __init__(self, text: str, *options: str) -> None:
        super().__init__(text)
        self.options = options


class Unreadable(ValueError):
    """All the problems of one file, so that a single run is enough to learn of them."""

    def __init__(self, source: str, problems: list[Problem]) -> None:
        super().__init__(source, problems)
        self.source, self.problems = source, problems

    def __str__(self) -> str:
        heading = [f"{len(self.problems)} problems"] if len(self.problems) > 1 else []
        return f"{self.source}: " + "\n- ".join([*heading, *map(str, self.problems)])
