"""The options of a run, and its division into rounds."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path

LENGTH = 2500


def parser_for(description: str, peer: str) -> ArgumentParser:
    parser = ArgumentParser(description=description)
    parser.add_argument("slotwise", type=Path, help="the slotwise binary")
    parser.add_argument("server", type=Path, help=f"the server binary of {peer}")
    parser.add_argument("--seed", type=int, default=1, help="of the first round")
    parser.add_argument("--count", type=int, default=100_000, help="commands to send")
    return parser


def of(options: Namespace) -> Iterator[tuple[int, int]]:
    """The seed and the length of each."""
    for seed, sent in enumerate(range(0, options.count, LENGTH), options.seed):
        yield seed, min(LENGTH, options.count - sent)
