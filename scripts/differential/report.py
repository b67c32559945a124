"""Prints a difference."""

from os.path import commonprefix

from .compare import comparable
from .contents import Difference

SHOWN_CHARACTERS = 240


def report(seed: int, stage: str, difference: Difference) -> None:
    command = " ".join(repr(word[:40])[1:] for word in difference.argv)
    print(f"seed {seed}, {stage}: {command[:SHOWN_CHARACTERS]}")
    ours, theirs = (str(comparable(difference.argv, reply)) for reply in difference[1:])
    start = max(0, len(commonprefix([ours, theirs])) - SHOWN_CHARACTERS // 2)
    for label, text in (("got     ", ours), ("expected", theirs)):
        print(f"    {label} {'...' if start else ''}{text[start:][:SHOWN_CHARACTERS]}", flush=True)
