"""The services, messages, fields and numbers of the .proto files."""

import re
from collections.abc import Iterator
from pathlib import Path


def names(source: Path) -> Iterator[str]:
    """Each statement, after the names of the package and of the blocks around it."""
    for file in sorted((source / "proto").rglob("*.proto")):
        text = re.sub(r"//.*", "", file.read_text())
        scope: list[str] = []
        for statement, end in re.findall(r"([^;{}]*)([;{}])", text):
            words = statement.split()
            if end == "}":
                scope.pop()
            elif end == "{" or words[0] == "package":
                scope.append(words[1])
                yield f"grpc {'.'.join(scope)} {words[0]}"
            elif words[0] not in ("syntax", "import"):
                yield f"grpc {'.'.join(scope)} {' '.join(words)}"
