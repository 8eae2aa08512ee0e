"""Write valid images and voice notes in the formats that phones use."""

import struct

from PIL import Image
from pillow_heif import register_heif_opener

PACKET_COUNT = 50  # 20 ms each
OPUS_SILENCE = b"\xf8\xff\xfe"


def write_image(file, size, **options):
    register_heif_opener()
    file.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, "teal").save(file, **options)


def write_voice_note(file):
    """Write one second of silence: AMR if the suffix of `file` is .amr, otherwise Opus in a CAF container."""
    if file.suffix == ".amr":
        file.write_bytes(b"#!AMR\n" + b"\x3c".ljust(32, b"\0") * PACKET_COUNT)
        return
    chunks = {
        b"desc": struct.pack(">d4s5I", 24_000, b"opus", 0, 0, 480, 1, 0),  # 480 samples a packet, one channel
        b"pakt": struct.pack(">2q2i", PACKET_COUNT, 24_000, 0, 0) + bytes([len(OPUS_SILENCE)]) * PACKET_COUNT,
        b"data": bytes(4) + OPUS_SILENCE * PACKET_COUNT,
    }
    _write_caf(file, chunks)


def _write_caf(file, chunks):
    body = b"".join(name + struct.pack(">q", len(data)) + data for name, data in chunks.items())
    file.write_bytes(b"caff\0\1\0\0" + body)


def write_pcm_caf(file, sample_rate, sample_count):
    """Write 16-bit mono silence in a CAF container."""
    chunks = {
        b"desc": struct.pack(">d4s5I", sample_rate, b"lpcm", 0, 2, 1, 1, 16),
        b"data": bytes(4 + 2 * sample_count),
    }
    _write_caf(file, chunks)


def write_progressive_jpeg(file, side):
    """Write a tiny progressive JPEG whose header declares `side` by `side` pixels."""
    write_image(file, (8, 8), progressive=True, subsampling=0)
    content = file.read_bytes()
    size_offset = content.index(b"\xff\xc2") + 5  # after the frame marker, its length and the precision
    file.write_bytes(content[:size_offset] + struct.pack(">HH", side, side) + content[size_offset + 4 :])


def write_solid_webp(file, side):
    """Write a lossless WebP of one colour, whose pixels take no bits, so only the header depends on `side`."""
    write_image(file, (1, 1), lossless=True)
    content = file.read_bytes()
    size_offset = content.index(b"VP8L") + 9  # after the chunk's name, its length and the signature byte
    size_bits = struct.pack("<I", (side - 1) | (side - 1) << 14)
    file.write_bytes(content[:size_offset] + size_bits + content[size_offset + 4 :])
