"""Prints differences."""

from collections.abc import Iterable
from os.path import commonprefix

from .compare import comparable
from .contents import Difference

SHOWN_CHARACTERS = 240


def report_all(seed: int, stages: Iterable[tuple[str, list[Difference]]]) -> int:
    """Returns how many there were."""
    differences = [(stage, difference) for stage, found in stages for difference in found]
    for stage, difference in differences:
        report(seed, stage, difference)
    return len(differences)


def report(seed: int, stage: str, difference: Difference) -> None:
    command = " ".join(repr(word[:40])[1:] for word in difference.argv)
    print(f"seed {seed}, {stage}: {command[:SHOWN_CHARACTERS]}")
    ours, theirs = (str(comparable(difference.argv, reply)) for reply in difference[1:])
    start = max(0, len(commonprefix([ours, theirs])) - SHOWN_CHARACTERS // 2)
    for label, text in (("got     ", ours), ("expected", theirs)):
        print(f"    {label} {'...' if start else ''}{text[start:][:SHOWN_CHARACTERS]}", flush=True)
