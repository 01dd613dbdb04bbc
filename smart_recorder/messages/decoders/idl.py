"""Parses ros2idl definitions: the IDL files of a type and of those that it includes, one after the other."""

import re
from collections.abc import Iterator
from typing import Any

from smart_recorder.core.errors import InputError
from smart_recorder.core.type_names import canonical_type
from smart_recorder.messages.decoders.base import MAX_DEPTH, MAX_FIELDS, Field, Node, base, check_limit
from smart_recorder.messages.decoders.msg import NUMBERS, TEXTS, Struct, literal

_SPELLINGS = {"double": "float64", "float": "float32", "boolean": "bool", "octet": "byte", "short": "int16"}
_SPELLINGS |= {"long": "int32", "long long": "int64"}
_SPELLINGS |= {"unsigned short": "uint16", "unsigned long": "uint32", "unsigned long long": "uint64"}
_MAX_TOKENS = 25 * MAX_FIELDS

# Comments, preprocessor lines and the headings between the files match outside the group.
_TOKEN = re.compile(
    r"//[^\n]*|/\*.*?(?:\*/|\Z)|#[^\n]*|^={3,}|^IDL: [^\n]*"
    r"""|(L?"(?:\\.|[^"\\])*"?|'(?:\\.|[^'\\])'|(?:::)?[A-Za-z_]\w*(?:::\w+)*|[\d.](?:[eE][-+]|[\w.])*|\S)""",
    re.ASCII | re.DOTALL | re.MULTILINE,
)
_NAME = re.compile(r"[A-Za-z]\w*", re.ASCII)


def parse_idl(text: str, root: str) -> dict[str, Struct]:
    """The values of enums count as constants of `root`."""
    parser = _Parser(text)
    try:
        types = parser.types()
    except RecursionError:
        raise InputError("its typedefs name one another too deeply") from None
    if root in types:
        types[root] = types[root]._replace(constants=parser.enumerators | types[root].constants)
    return types


def _tokens(text: str) -> Iterator[str]:
    for count, found in enumerate(_TOKEN.finditer(text.removeprefix("\ufeff"))):
        check_limit(count, _MAX_TOKENS, "words and signs")
        if found[1]:
            yield found[1]


class _Parser:
    def __init__(self, text: str) -> None:
        self._tokens = _tokens(text)
        self._next = next(self._tokens, "")
        self._scope: list[str] = []
        self._structs: dict[str, dict[str, Field]] = {}
        self._constants: dict[str, dict[str, Any]] = {}  # by module
        self.enumerators: dict[str, int] = {}
        self._aliases: dict[str, Field] = {}
        self._names = 0

    def types(self) -> dict[str, Struct]:
        while self._next:
            self._definition()
        return {
            canonical_type(name): Struct(
                {key: self._resolve(field, name) for key, field in fields.items()},
                self._constants.get(f"{name}_Constants", {}),
            )
            for name, fields in self._structs.items()
        }

    def _take(self) -> str:
        token, self._next = self._next, next(self._tokens, "")
        if not token:
            raise InputError("it ends in the middle of a declaration")
        return token

    def _accept(self, token: str) -> bool:
        return self._next == token and bool(self._take())

    def _expect(self, token: str) -> None:
        if (found := self._take()) != token:
            raise InputError(f"{found[:40]!r} stands where '{token}' is expected")

    def _name(self) -> str:
        check_limit(self._names, MAX_FIELDS, "fields")
        self._names += 1
        if not _NAME.fullmatch(name := self._take().removeprefix("_")):  # IDL escapes a keyword with an underscore
            raise InputError(f"{name[:40]!r} is not a name")
        return name

    def _scoped(self, name: str) -> str:
        return "::".join((*self._scope, name))

    def _annotations(self) -> None:
        while self._accept("@"):
            if (name := self._take()) in ("optional", "mutable", "bit_bound", "value"):
                raise InputError(f"@{name} is not supported")
            depth = int(self._accept("("))
            while depth:
                depth += {"(": 1, ")": -1}.get(self._take(), 0)

    def _definition(self) -> None:
        self._annotations()
        keyword = self._take()
        if keyword == "module":
            self._scope.append(self._name())
            check_limit(len(self._scope), MAX_DEPTH, "levels of nesting")
            self._expect("{")
            while not self._accept("}"):
                self._definition()
            self._scope.pop()
        elif keyword == "struct":
            self._struct(self._scoped(self._name()))
        elif keyword == "typedef":
            self._aliases |= {self._scoped(name): field for name, field in self._declarators()}
        elif keyword == "const":
            self._constant()
        elif keyword == "enum":
            self._enum(self._scoped(self._name()))
        else:
            raise InputError(f"{keyword[:40]!r} is none of module, struct, typedef, const and enum")
        self._expect(";")

    def _struct(self, name: str) -> None:
        if self._next == ";":  # declared ahead
            return
        self._expect("{")
        fields: dict[str, Field] = {}
        while not self._accept("}"):
            self._annotations()
            for key, field in self._declarators():
                if key in fields:
                    raise InputError(f"{name} has two fields named '{key}'")
                fields[key] = field
            self._expect(";")
        self._structs.setdefault(name, fields)

    def _enum(self, name: str) -> None:
        self._aliases[name] = base("uint32")
        self._expect("{")
        names: list[str] = []
        while not names or self._accept(","):
            self._annotations()
            names.append(self._name())
        self._expect("}")
        self.enumerators |= {key: number for number, key in enumerate(names)}

    def _constant(self) -> None:
        self._type()
        name, parts = self._name(), []
        self._expect("=")
        while self._next != ";":
            parts.append(self._take())
        if parts and parts[0].endswith(('"', "'")):
            value = re.sub(r"""\\(["'\\])""", r"\1", "".join(part.removeprefix("L")[1:-1] for part in parts))
        else:
            value = literal("".join(parts))
        self._constants.setdefault("::".join(self._scope), {})[name] = value

    def _declarators(self) -> Iterator[tuple[str, Field]]:
        item = self._type()
        while True:
            name, field = self._name(), item
            while self._accept("["):
                field = _array(Node.ARRAY, field, self._size("]"))
            yield name, field
            if not self._accept(","):
                return

    def _size(self, closing: str) -> int:
        token = self._take()
        self._expect(closing)
        size = literal(token)
        for name in self._candidates(token, self._scope) if isinstance(size, str) else ():
            module, _, constant = name.rpartition("::")
            if (size := self._constants.get(module, {}).get(constant)) is not None:
                break
        if not isinstance(size, int) or not 0 <= size < 2**32:
            raise InputError(f"{token[:40]!r} is not a size")
        return size

    def _type(self, *, is_item: bool = False) -> Field:
        word = self._take()
        if word == "sequence" and not is_item:
            self._expect("<")
            item = self._type(is_item=True)
            if self._accept(","):
                return _array(Node.SEQUENCE, item, self._size(">"))
            self._expect(">")
            return _array(Node.SEQUENCE, item, 0)
        if word in TEXTS:
            return base(word, self._size(">") if self._accept("<") else 0)
        while word in ("unsigned", "long", "unsigned long") and self._next in ("short", "long", "double"):
            word += f" {self._take()}"
        if (primitive := _SPELLINGS.get(word, word)) in NUMBERS:
            return base(primitive)
        if " " in word or word == "sequence":
            raise InputError(f"{'a sequence of sequences' if is_item else word} is not supported")
        aliases = (self._aliases[name] for name in self._candidates(word, self._scope) if name in self._aliases)
        return next(aliases, (Node.NAME, word))

    @staticmethod
    def _candidates(name: str, scope: list[str]) -> list[str]:
        if name.startswith("::"):
            return [name[2:]]
        return ["::".join((*scope[:depth], name)) for depth in range(len(scope), -1, -1)]

    def _resolve(self, field: Field, owner: str) -> Field:
        """Names are looked up last, because an included file stands after the one that includes it."""
        kind, detail = field
        if kind in (Node.ARRAY, Node.SEQUENCE):
            return _array(kind, self._resolve(detail[0], owner), detail[1])
        if kind == Node.BASE:
            return field
        for name in self._candidates(detail, owner.split("::")[:-1]):
            if name in self._structs:
                return Node.NAME, canonical_type(name)
            if name in self._aliases:
                alias = self._aliases.pop(name)  # while it is looked up, so that one that names itself ends
                self._aliases[name] = resolved = self._resolve(alias, name)
                return resolved
        return Node.NAME, canonical_type(detail)


def _array(kind: Node, item: Field, length: int) -> Field:
    """An array of arrays has the bytes of one flat array."""
    if kind == item[0] == Node.ARRAY and length * item[1][1] < 2**32:
        return kind, (item[1][0], length * item[1][1])
    if item[0] in (Node.ARRAY, Node.SEQUENCE):
        raise InputError("an array of arrays is not supported")
    return kind, (item, length)
