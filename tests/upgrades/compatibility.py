"""Compares two listings in the format of `public_api.txt`, and says what a program written for the older would miss."""

import ast
import re
from inspect import Parameter

_CALL = re.compile(r"([\w.]+)(\(.*\))")
_WORD_LISTS = [
    re.compile(r"([\w.]+ extends) (.*)"),
    re.compile(r"(manage\.py(?: [a-z][\w-]*)+)(.*)"),
]
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_VARIADIC = {Parameter.VAR_POSITIONAL: "*", Parameter.VAR_KEYWORD: "**"}


def breaks(released, current):
    """A sentence for each thing in the lines of `released` that is gone or narrower in those of `current`."""
    old, new = dict(map(_split, released)), dict(map(_split, current))
    found = []
    for name, before in old.items():
        if name.endswith(" requires"):
            continue  # To require less is no break. Each command's own line checks that it requires no more.
        if name not in new:
            found.append(f"{name} is gone")
        elif name.endswith("()"):
            found += (f"{name}: {fault}" for fault in _call_breaks(_parameters(before), _parameters(new[name])))
        else:
            found += (f"{name}: {fault}" for fault in _word_breaks(name, old, new))
    return found


def _split(line):
    """What a line is about, and its signature or list of words, if it has one."""
    if call := _CALL.fullmatch(line):
        return f"{call[1]}()", call[2]
    for pattern in _WORD_LISTS:
        if words := pattern.fullmatch(line):
            return words[1], words[2].split()
    return line, []


def _word_breaks(name, old, new):
    yield from (f"{word} is gone" for word in old[name] if word not in new[name])
    before, after = ([word for word in listing[name] if word.isupper()] for listing in (old, new))
    yield from (f"{word} has moved" for at, word in enumerate(before) if word in after and after.index(word) != at)
    before, after = (listing.get(f"{name} requires", []) for listing in (old, new))
    yield from (f"{word} is now required" for word in after if word not in before)


def _call_breaks(old, new):
    unmatched = list(new)
    for position, before in enumerate(old):
        label = _VARIADIC.get(before.kind, "") + before.name
        if (after := _counterpart(before, position, new)) is None:
            yield f"{label} is gone"
            continue
        unmatched = [parameter for parameter in unmatched if parameter is not after]
        if after.kind not in (before.kind, Parameter.POSITIONAL_OR_KEYWORD):
            yield f"{label} is now {after.kind.description}"
        elif before.kind in (*_POSITIONAL, Parameter.VAR_POSITIONAL) and new.index(after) != position:
            yield f"{label} has moved"
        if before.default not in (Parameter.empty, after.default):
            required = after.default is Parameter.empty
            yield f"{label} is now required" if required else f"{label} now defaults to {after.default}"
    for added in unmatched:
        if added.default is Parameter.empty and added.kind not in _VARIADIC:
            yield f"{added.name} is new and required"


def _counterpart(before, position, new):
    """No caller can use the name of a variadic or positional-only parameter, so those may be renamed."""
    if before.kind in _VARIADIC:
        matches = (each for each in new if each.kind == before.kind)
    elif before.kind == Parameter.POSITIONAL_ONLY:
        matches = (each for each in new[position : position + 1] if each.kind in _POSITIONAL)
    else:
        matches = (each for each in new if each.name == before.name and each.kind not in _VARIADIC)
    return next(matches, None)


def _parameters(signature):
    """The parameters of a printed signature, each with its default as text."""
    # A default such as <Offer.BUSY: 2> is no expression until it is quoted.
    source = re.sub(r"(?<==)<.*?>(?=[,)])", lambda found: repr(found[0]), signature)
    arguments = ast.parse(f"def call{source}: ...").body[0].args
    positional = [*arguments.posonlyargs, *arguments.args]
    defaults = dict(zip(reversed(positional), reversed(arguments.defaults), strict=False))
    defaults |= zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    by_kind = {
        Parameter.POSITIONAL_ONLY: arguments.posonlyargs,
        Parameter.POSITIONAL_OR_KEYWORD: arguments.args,
        Parameter.VAR_POSITIONAL: [arguments.vararg],
        Parameter.KEYWORD_ONLY: arguments.kwonlyargs,
        Parameter.VAR_KEYWORD: [arguments.kwarg],
    }
    return [
        Parameter(node.arg, kind, default=ast.unparse(defaults[node]) if defaults.get(node) else Parameter.empty)
        for kind, nodes in by_kind.items()
        for node in filter(None, nodes)
    ]
