"""Schemas, each with values that a model must be able to write."""

import datetime
import enum
import ipaddress
import uuid
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field


class Colour(enum.Enum):
    RED = "red"
    RAW = 'r"aw é'


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = Field(9, ge=1, le=9)


class Dog(BaseModel):
    kind: Literal["dog"]
    good: bool


class Person(BaseModel):
    name: str = Field(min_length=1, max_length=20, description="In full")
    age: int | None = Field(None, gt=0, lt=130)
    colour: Colour = Field(Colour.RED, description="Its reference has neighbours")
    pets: list[Annotated[Cat | Dog, Field(discriminator="kind")]] = Field(max_length=2)
    place: tuple[float, float]
    scores: dict[Colour, Annotated[float, Field(ge=0, le=1)]]
    other: Any = None


class Tree(BaseModel):
    value: int
    children: list["Tree"] = Field([], max_length=2)


class Record(BaseModel):
    day: datetime.date
    moment: datetime.datetime
    time: datetime.time
    span: datetime.timedelta
    key: uuid.UUID
    v4: ipaddress.IPv4Address
    v6: ipaddress.IPv6Address
    code: str = Field(pattern=r"^[A-Z]{2,3}-\d+$")


MODELS = [Person, Tree, Record]
PERSON = {"name": "Zoë 😀", "pets": [{"kind": "dog", "good": True}], "place": [1e-07, -2], "scores": {"red": 0.25}}
RECORD = {
    "day": "2024-02-29",
    "moment": "1999-12-31T23:59:59.5+02:00",
    "time": "07:05:00Z",
    "span": "P3DT4H",
    "key": "123e4567-e89b-12d3-a456-426614174000",
    "v4": "192.0.2.255",
    "v6": "2001:db8:0:0:0:0:0:1",
    "code": "AB-12",
}
INTEGER, STRING = {"type": "integer"}, {"type": "string"}

CASES = {
    "person": (Person.model_json_schema(), [PERSON, PERSON | {"other": {"a": [None, {}]}}]),
    "tree": (Tree.model_json_schema(), [{"value": -3, "children": [{"value": 0}, {"value": 1, "children": []}]}]),
    "record": (Record.model_json_schema(), [RECORD]),
    "anything": (True, [None, 1.5, "", [[], {"": {}}], -(2**63) // 10]),
    "object": ({"type": "object"}, [{}, {"a\n": ["\\", "\x01\x7f"]}]),
    "no parameters": ({"type": "object", "properties": {}}, [{}]),
    "optional": ({"properties": dict.fromkeys("abc", INTEGER)}, [{}, {"b": 1}, {"a": 1, "c": 2}]),
    "impossible option": ({"properties": {"a": False, "b": {"$ref": "#/properties/b"}, "c": True}}, [{}, {"c": 1}]),
    "unnamed": ({"required": ["a"], "additionalProperties": INTEGER}, [{"a": 1}]),
    "either required": (
        {"properties": dict.fromkeys("abc", STRING), "required": ["c"], "anyOf": [{"required": [k]} for k in "ab"]},
        [{"a": "", "c": ""}, {"b": "", "c": ""}],
    ),
    "lengths": (STRING | {"minLength": 2, "maxLength": 3}, ["ab", "😀é\n"]),
    "long": (STRING | {"minLength": 17, "maxLength": 40}, ["A rather long run of plain characters, a"]),
    "items": ({"items": {"type": ["boolean", "null"]}, "minItems": 2, "maxItems": 3}, [[True, None], [False] * 3]),
    "prefix": ({"prefixItems": [INTEGER, STRING], "items": {"const": 0.1}, "minItems": 1}, [[1], [1, "", 0.1, 0.1]]),
    "closed prefix": ({"prefixItems": [INTEGER], "items": False}, [[], [7]]),
    "constants": ({"enum": [1, 12, "a", None, 2.5], "type": ["integer", "string"]}, [1, 12, "a"]),
    "integers": (INTEGER | {"minimum": -17, "exclusiveMaximum": 1204}, [-17, -1, 0, 999, 1203]),
    "wide integers": (INTEGER | {"exclusiveMinimum": 2**53, "maximum": 2**53 + 3}, [2**53 + 1, 2**53 + 3]),
    "all integers": (INTEGER, [2**63 - 1, 1 - 2**63]),
    "fractions": ({"type": "number", "exclusiveMinimum": -0.3, "maximum": 0.07}, [-0.29, 0, 0.07, 0.0699]),
    "large": ({"type": "number", "minimum": 0.1}, [0.1, 1.0, 123456789012.5, 10**17]),
    "pattern": ({"pattern": r'^(?:[^a-y\s]|"\\){1,3}\.é?$|^x[\w-]+'}, ["z.", '"\\中.é', "x-1 and so on"]),
    "search": ({"pattern": r"\]"}, ["]", "1]2"]),
    "mail": ({"format": "email"}, ["first.last+x@mail.example.org"]),
    "uri": ({"format": "uri", "minLength": 1}, ["https://example.org/a/b?c=%20#d"]),
    "pointer": ({"allOf": [{"$ref": "#/definitions/a~1b%20c"}], "definitions": {"a/b c": INTEGER}, "x-own": 1}, [5]),
}
