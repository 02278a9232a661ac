"""Checks that each layer of `src/` uses only those below it, and that no files import each other in a circle.

A name counts as imported from the file that defines it, however it is re-exported. Unit tests are left out.
"""

import graphlib
import itertools
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

RustPath = tuple[str, ...]

# From the top down. Modules on one line do not use each other.
LAYERS = [
    "cli python fuzzing",
    "api",
    "session",
    "layouts",
    "cluster export report",
    "jobs",
    "query",
    "sources models",
    "storage nn",
    "hub pypi",
    "download home",
    "budget files patience workers",
    "error",
    "environment secrets",
]
COMMENT_OR_TEXT = re.compile(r"""//[^\n]*|r#".*?"#|'"'|"(?:\\.|[^"\\])*\"""", re.DOTALL)
USE = re.compile(r"(pub(?:\([^)]*\))? )?\buse ([^;]+);")


@dataclass
class Module:
    file: Path
    body: str
    imports: dict[str, RustPath] = field(default_factory=dict)
    reexports: set[str] = field(default_factory=set)


def flatten(tree: str) -> Iterator[str]:
    """`a::{b, c::{d}}` gives `a::b` and `a::c::d`."""
    while group := re.search(r"([\w:]*)\{([^{}]*)\}", tree):
        items = (group[1] + item.strip() for item in group[2].split(",") if item.strip())
        tree = tree[: group.start()] + ",".join(items) + tree[group.end() :]
    return (item.strip().replace("::self", "") for item in tree.split(","))


def parse(file: Path) -> Module:
    code = COMMENT_OR_TEXT.sub("", file.read_text()).split("#[cfg(test)]\nmod tests {")[0]
    module = Module(file, USE.sub("", code))
    for public, tree in USE.findall(code):
        for item in flatten(tree):
            path, _, alias = item.partition(" as ")
            name = alias or path.split("::")[-1]
            module.imports[name] = tuple(path.split("::"))
            if public:
                module.reexports.add(name)
    return module


def definer(modules: dict[RustPath, Module], at: RustPath, path: RustPath) -> RustPath:
    """The module that defines what `path` names, as seen from the module `at`."""
    for index, name in enumerate(path):
        if name in ("crate", "super", "self"):
            at = {"crate": (), "super": at[:-1], "self": at}[name]
        elif (*at, name) in modules and (index + 1 < len(path) or name not in modules[at].imports):
            at = (*at, name)
        elif (target := modules[at].imports.get(name)) and target[0] != name:
            return definer(modules, at, target + path[index + 1 :])
        else:
            break
    return at


def dependencies(modules: dict[RustPath, Module], at: RustPath) -> set[RustPath]:
    module = modules[at]
    paths = {
        tuple(path.split("::")) for path in re.findall(r"(?<![\w:.])\w+(?:::\w+)+", module.body)
    }
    words = set(re.findall(r"\w+", module.body))
    paths |= {
        path
        for name, path in module.imports.items()
        if name in words or name not in module.reexports
    }
    return {definer(modules, at, path) for path in paths} - {at, ()}


def faults(source: Path) -> Iterator[str]:
    files = (file for file in source.rglob("*.rs") if file.stem not in ("main", "tests"))
    modules = {
        tuple(
            part
            for part in file.relative_to(source).with_suffix("").parts
            if part not in ("mod", "lib")
        ): parse(file)
        for file in files
    }
    graph = {at: dependencies(modules, at) for at in modules}
    if source == Path("src"):
        depth = {name: index for index, layer in enumerate(LAYERS) for name in layer.split()}
        for at, used in graph.items():
            for other in used:
                if at and other[0] != at[0] and depth[other[0]] <= depth[at[0]]:
                    yield f"{modules[at].file} uses {modules[other].file}, which is not below it"
    while True:
        try:
            graphlib.TopologicalSorter(graph).prepare()
            return
        except graphlib.CycleError as error:
            circle = error.args[1][::-1]
            yield "a circle: " + " -> ".join(str(modules[at].file) for at in circle)
            for at, used in itertools.pairwise(circle):
                graph[at].remove(used)


if __name__ == "__main__":
    found = [
        fault
        for source in ("src", "signal/src", "kernels/src", "python/src")
        for fault in faults(Path(source))
    ]
    sys.exit("\n".join(found) or None)
