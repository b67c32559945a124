"""Checks the rules of docs/architecture.md that the compiler and clippy cannot.

Usage: python3 -m scripts.layout
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CORE, SERVER = ROOT / "node/core/src", ROOT / "node/server/src"
CRATES_WITH_IO = {"mio", "nix", "slotwise-transport", "socket2", "tempfile", "tokio", "tonic"}
MOST_NODE_FILES = 10
LONGEST_CYCLE = 3

Module = tuple[str, ...]


class Crate:
    """The files of a crate, as modules that import each other."""

    def __init__(self, source: Path) -> None:
        self.code: dict[Module, str] = {}
        for path in source.rglob("*.rs"):
            parts = path.relative_to(source).with_suffix("").parts
            code = re.sub(r"//.*", "", path.read_text()).split("#[cfg(test)]\nmod tests {")[0]
            if parts[-1] != "tests":
                self.code[parts[:-1] if parts[-1] in ("mod", "lib") else parts] = code

    def imports(self, module: Module) -> set[Module]:
        """The modules that define what `module` names. Passing a name on is no import."""
        code = re.sub(r"pub use [^;]*;", "", self.code[module])
        trees = re.findall(r"(?m)^ *use ([^;]*);", code)
        paths = [path for tree in trees for path in flatten(tree)]
        code = re.sub(r"(?m)^ *use [^;]*;", "", code)
        paths += [tuple(path.split("::")) for path in re.findall(r"\b\w+(?:::\w+)+", code)]
        found = (self.resolve(module, path) for path in paths)
        return {other for other in found if other is not None and other != module}

    def resolve(self, module: Module, path: Module) -> Module | None:
        if path[0] not in ("crate", "super") and (*module, path[0]) not in self.code:
            return None
        for name in path:
            if name == "crate":
                module = ()
            elif name == "super":
                module = module[:-1]
            elif (*module, name) in self.code:
                module = (*module, name)
            else:
                trees = re.findall(r"pub use ([^;]*);", self.code[module])
                origins = [origin for tree in trees for origin in flatten(tree)]
                origin = next((origin for origin in origins if origin[-1] == name), None)
                return module if origin is None else self.resolve(module, origin)
        return module

    def cycles(self) -> set[frozenset[Module]]:
        edges = {module: self.imports(module) for module in self.code}
        reach = {module: reachable(edges, module) for module in edges}
        return {frozenset(b for b in reach[a] if a in reach[b]) for a in edges}


def flatten(tree: str) -> Iterator[Module]:
    """The paths of a `use` tree."""
    stems: list[Module] = [()]
    path: Module = ()
    for token in re.findall(r"\w+|[{},]", re.sub(r"\bas \w+", "", tree)) + [","]:
        if token == "{":
            stems.append(stems[-1] + path)
        elif token in ",}":
            if path:
                yield stems[-1] + path
            if token == "}":
                stems.pop()
        path = () if token in "{,}" else (*path, token)


def reachable(edges: dict[Module, set[Module]], start: Module) -> set[Module]:
    found, queue = {start}, [start]
    for module in queue:
        queue += edges[module] - found
        found |= edges[module]
    return found


def problems() -> Iterator[str]:
    command = "cargo tree --locked --package slotwise-core --edges normal --prefix none"
    tree = subprocess.run(command.split(), cwd=ROOT, check=True, capture_output=True, text=True)
    for name in CRATES_WITH_IO & {line.split()[0] for line in tree.stdout.splitlines()}:
        yield f"the core depends on {name}"

    core = Crate(CORE)
    fields = core.code["node",].split("pub struct Node {")[1].split("\n}")[0]
    if "pub" in re.findall(r"\w+", fields):
        yield "Node has a public field"
    extending = [it for it, code in core.code.items() if re.search(r"impl (\S+ for )?Node\b", code)]
    if len(extending) > MOST_NODE_FILES:
        yield f"Node has impl blocks in {len(extending)} files"
    for module in core.code:
        if module[:1] != ("node",) and any(it[:1] == ("node",) for it in core.imports(module)):
            yield f"{'::'.join(module)} is a part, and must not know the node"

    for crate in (core, Crate(SERVER)):
        for cycle in crate.cycles():
            if len(cycle) > LONGEST_CYCLE:
                yield "these import each other: " + ", ".join(sorted(map("::".join, cycle)))


if __name__ == "__main__":
    sys.exit("\n".join(problems()) or 0)
