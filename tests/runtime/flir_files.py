"""FLIR's records, laid out as ExifTool's documentation describes them."""

import struct


def camera_record(order="<", offset=-7340, r1=21106.77, window=1.0, metres=1.0, humidity=0.5):
    record = bytearray(2428)
    for place, layout, *values in [
        (0, "H", 2),
        (0x20, "6f", 0.95, metres, 293.15, 298.15, 283.15, window),
        (0x3C, "f", humidity),
        (0x58, "3f", r1, 1501, 1),
        (0x70, "5f", 0.006569, 0.01262, -0.002276, -0.00667, 1.9),
        (0xD4, "5s", b"SC660"),
        (0x308, "if", offset, 0.012545258),
        (0x384, "IIh", 1339617128, 699, 300),
        (0x464, "H", 15),
    ]:
        struct.pack_into(order + layout, record, place, *values)
    return bytes(record)


def fff(plane, pixels=None, camera=b"", position=b"", order=">"):
    """One frame. `order` is the directory's, since each record states its own."""
    pixels = plane.tobytes() if pixels is None else pixels
    counts = struct.pack("<HHH26x", 2, *plane.shape[::-1]) + pixels
    records = {kind: each for kind, each in {32: camera, 43: position, 1: counts}.items() if each}
    content = b"FFF\0" + struct.pack(f"{order}16xIII32x", 100, 64, len(records))
    start = 64 + 32 * len(records)
    for kind, record in records.items():
        content += struct.pack(f"{order}H10xII12x", kind, start, len(record))
        start += len(record)
    return content + b"".join(records.values())
