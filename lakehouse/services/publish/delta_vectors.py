"""Masks as Delta's deletion vectors: one file for all those of a publication."""

import base64
import os
import re
import struct
import uuid
import zlib
from collections.abc import Mapping
from typing import Any

from lakehouse.format.names import PUBLISHED
from lakehouse.services.publish.view import Mask

FOLDER = PUBLISHED["delta"][1]
# A file must be named for a UUID. Ours start with the publication's number, in decimal digits.
NUMBERED = re.compile(r"deletion_vector_(\d{8})-")

_FILE_VERSION = b"\x01"
# The magic number, then a 64-bit Roaring bitmap with one bucket, whose key is 0.
_HEAD = struct.pack("<IQI", 1681511377, 1, 0)
# Z85 is base 85 in another alphabet. The standard library has it only from Python 3.13.
_B85 = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"
_Z85 = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
_ENCODED_UUID = 20

Descriptor = dict[str, Any]


def encode(number: int, masks: Mapping[str, Mask]) -> tuple[bytes, dict[str, Descriptor]]:
    """The file, and where in it each mask is."""
    name = bytes.fromhex(f"{number:08}") + os.urandom(12)
    reference = FOLDER + base64.b85encode(name).translate(bytes.maketrans(_B85, _Z85)).decode()
    file, descriptors = bytearray(_FILE_VERSION), {}
    for path, mask in masks.items():
        data = _HEAD + mask.positions.serialize()
        descriptors[path] = {
            "storageType": "u",
            "pathOrInlineDv": reference,
            "offset": len(file),
            "sizeInBytes": len(data),
            "cardinality": len(mask.positions),
        }
        file += struct.pack(">I", len(data)) + data + struct.pack(">I", zlib.crc32(data))
    return bytes(file), descriptors


def path_of(descriptor: Descriptor) -> str:
    encoded = descriptor["pathOrInlineDv"][-_ENCODED_UUID:].encode()
    name = base64.b85decode(encoded.translate(bytes.maketrans(_Z85, _B85)))
    return f"{FOLDER}/deletion_vector_{uuid.UUID(bytes=name)}.bin"
