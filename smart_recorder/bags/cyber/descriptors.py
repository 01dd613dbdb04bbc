"""Converts between a Cyber channel's tree of .proto files, and the flat FileDescriptorSet that MCAP and we use."""

from functools import lru_cache

from smart_recorder.bags.cyber.layout import field, read_fields
from smart_recorder.core.errors import DamageError, InputError
from smart_recorder.core.model import Channel

MAX_TREE_SIZE = 16 << 20  # a tree repeats a file for each import of it
MAX_TREE_DEPTH = 64
MAX_TREE_FILES = 20_000

_FILE, _IMPORTS = 1, 2  # the fields of a node of the tree


@lru_cache(maxsize=256)
def definition_of(tree: bytes) -> str:
    """Each file once, after those that it imports. Raises DamageError for a tree that is malformed or past a limit."""
    found: dict[bytes, None] = {}
    visited = 0

    def visit(start: int, end: int, depth: int) -> None:
        nonlocal visited
        if depth > MAX_TREE_DEPTH:
            raise DamageError(f"its imports are nested deeper than the limit of {MAX_TREE_DEPTH}")
        own = b""
        for number, value in read_fields(tree, start, end):
            if (visited := visited + 1) > 2 * MAX_TREE_FILES:
                raise DamageError(f"it lists more files than the limit of {MAX_TREE_FILES}")
            if not isinstance(value, slice) or number not in (_FILE, _IMPORTS):
                raise DamageError("it is not a tree of .proto files")
            if number == _FILE:
                own = tree[value]
            else:
                visit(value.start, value.stop, depth + 1)
        if own:
            found.setdefault(own)

    visit(0, len(tree), 1)
    return b"".join(field(1, file) for file in found).decode(errors="surrogateescape")


def tree_of(channel: Channel) -> bytes:
    """The reverse of `definition_of`: the last file of the set is the root."""
    data = channel.definition.encode(errors="surrogateescape")
    trees: dict[bytes, bytes] = {}
    tree, total = b"", 0
    for file in (data[place] for _, place in read_fields(data, 0, len(data)) if isinstance(place, slice)):
        name, imports = _name_and_imports(file)
        children = [trees[other] for other in imports if other in trees]
        total += len(file) + sum(map(len, children))
        if total > 8 * MAX_TREE_SIZE or len(file) + sum(map(len, children)) > MAX_TREE_SIZE:
            raise InputError(
                f"the descriptor of {channel.topic} would be over the limit of {MAX_TREE_SIZE} bytes "
                "in a Cyber record; use --format mcap"
            )
        tree = trees[name] = field(_FILE, file) + b"".join(field(_IMPORTS, child) for child in children)
    return tree


def _name_and_imports(file: bytes) -> tuple[bytes, list[bytes]]:
    """Reads them from a FileDescriptorProto. One that is damaged is passed on as it is."""
    try:
        texts = [(n, file[place]) for n, place in read_fields(file, 0, len(file)) if isinstance(place, slice)]
    except DamageError:
        return b"", []
    return dict(texts).get(1, b""), [text for number, text in texts if number == 3]
