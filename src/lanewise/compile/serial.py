"""Layouts and messages as JSON data, for the disk cache and for `Compiled.layout` alike.

Foreign hosts read what `slot_as_data` and `message_as_data` give, so those keys are version 1 of the layout.
"""

from __future__ import annotations

import builtins
from dataclasses import fields, replace
from typing import Any

from lanewise import errors
from lanewise.dtypes import SCALARS
from lanewise.errors import Span
from lanewise.layout import Binding, Layout, Slot, Source, TensorMap
from lanewise.report import Hole, Message

Json = dict[str, Any]


def slot_as_data(slot: Slot) -> Json:
    role, argument, part = slot.source
    place = {"offset": slot.offset, "type": slot.type.name}
    return {**place, "role": role, "argument": argument or None, "part": part, "written": slot.written}


def slot_from(data: Json) -> Slot:
    source = Source(data["role"], data["argument"] or "", data["part"])
    return Slot(source, SCALARS[data["type"]], data["offset"], data["written"])


def layout_as_data(layout: Layout) -> Json:
    data = {field.name: getattr(layout, field.name) for field in fields(layout)}
    return data | {"slots": [slot_as_data(slot) for slot in layout.slots]}


def layout_from(data: Json) -> Layout:
    bindings = [Binding(tuple(Source(*each) for each in held), *how) for held, *how in data["bindings"]]
    maps = [
        TensorMap._make(x if isinstance(x, int) else Source(*x) for x in each) for each in data["tensor_maps"]
    ]
    slots = tuple(map(slot_from, data["slots"]))
    return replace(Layout(**data), slots=slots, bindings=tuple(bindings), tensor_maps=tuple(maps))


def message_as_data(message: Message) -> Json:
    span = message.span.in_user_code()
    return {
        "exception": message.exception and message.exception.__name__,
        "parts": [
            p if isinstance(p, str) else {"type": p.type.name, "format": p.format} for p in message.parts
        ],
        "file": span.file,
        "line": span.line,
    }


def message_from(data: Json, span: list[Any]) -> Message:
    """Its exception must be Python's or Lanewise's. `span` is what JSON makes of a `Span`."""
    parts = [p if isinstance(p, str) else Hole(SCALARS[p["type"]], p["format"]) for p in data["parts"]]
    name = data["exception"]
    exception = getattr(errors if hasattr(errors, name) else builtins, name) if name else None
    return Message(tuple(parts), _span_from(span), exception)


def _span_from(span: list[Any]) -> Span:
    return Span(*span[:-1])._replace(caller=span[-1] and _span_from(span[-1]))
