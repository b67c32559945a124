"""What the suites measure, and how it is kept between runs."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median
from typing import TypeVar

from .systems import System

Subject = TypeVar("Subject")


@dataclass(frozen=True)
class Figure:
    group: str
    name: str
    # Formats a value, as in "{:.1f} ms".
    form: str
    # Ours first, then the peers'.
    values: list[float]
    more_is_better: bool = False

    @property
    def ratio(self) -> float | None:
        """Ours over the better peer's, where that means something."""
        ours, *peers = self.values
        best = (max if self.more_is_better else min)(peers, default=0)
        return ours / best if best > 0 and ours > 0 else None


@dataclass(frozen=True)
class Plan:
    systems: list[System]
    rounds: int
    only: str

    def wants(self, name: str) -> bool:
        return self.only in name

    def medians(
        self, subjects: Sequence[Subject], measure: Callable[[Subject], Sequence[float]]
    ) -> list[list[float]]:
        return medians(subjects, measure, self.rounds)


def medians(
    subjects: Sequence[Subject], measure: Callable[[Subject], Sequence[float]], rounds: int
) -> list[list[float]]:
    """For each thing that `measure` returns, each subject's median. Subjects take turns."""
    turns = [[measure(subject) for subject in subjects] for _ in range(rounds)]
    columns = (zip(*runs, strict=True) for runs in zip(*turns, strict=True))
    by_subject = [[median(samples) for samples in things] for things in columns]
    return [list(thing) for thing in zip(*by_subject, strict=True)]


def read(path: Path) -> list[Figure]:
    return [Figure(**fields) for fields in json.loads(path.read_text())] if path.exists() else []


def update(path: Path, new: Iterable[Figure]) -> None:
    """A figure that was measured before keeps its place."""
    figures = {(figure.group, figure.name): figure for figure in [*read(path), *new]}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps([asdict(figure) for figure in figures.values()], indent=1))
