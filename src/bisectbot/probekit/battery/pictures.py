"""Whether a model that takes pictures sees them. They are drawn here, so nothing is downloaded."""

import base64
import re
import struct
import zlib

from ..client import CHAT, Body, ServerClient
from ..params import Params
from .sending import ROOM_TO_THINK, Figures, percent

COLOURS = {"red": (220, 0, 0), "green": (0, 170, 0), "blue": (0, 0, 230), "yellow": (250, 240, 0)}
# One question for all, so that a cache which mixes up pictures shows. The shapes differ for the sake of resizing.
_QUESTION = "What colour is this picture? Answer in one word."
_SIZES = ((224, 224), (400, 300))


def pictures(server: ServerClient, _: Params) -> Figures:
    asked = [(name, size) for size in _SIZES for name in COLOURS]
    bodies = [_request(server, _png(COLOURS[name], *size)) for name, size in asked]
    replies = server.send(CHAT, bodies, concurrency=len(COLOURS))
    said = [re.findall("|".join(COLOURS), reply.text.lower())[:1] for reply in replies]
    return {"right_colours_percent": [percent([one == [name] for one, (name, _) in zip(said, asked, strict=True)])]}


def _request(server: ServerClient, png: bytes) -> Body:
    address = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    content = [{"type": "image_url", "image_url": {"url": address}}, {"type": "text", "text": _QUESTION}]
    messages = [{"role": "user", "content": content}]
    return {"model": server.model, "messages": messages, "temperature": 0, "max_tokens": ROOM_TO_THINK}


def _png(colour: tuple[int, int, int], width: int, height: int) -> bytes:
    """By hand, since a probe has only the standard library."""
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)  # 8 bits each of red, green and blue
    rows = (b"\0" + bytes(colour) * width) * height
    chunks = (b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND")
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)
