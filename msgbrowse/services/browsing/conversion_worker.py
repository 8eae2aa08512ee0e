"""The child process that decodes untrusted images and audio. `previews.py` starts it and limits its resources.

It reads pickled (content, media type, image side) requests from stdin, and writes a pickled result for each
to stdout. It imports nothing else from msgbrowse, so that it starts quickly.
"""

import pickle
import signal
import sys
import warnings
from io import BytesIO

lazy import av
lazy from PIL import Image, ImageOps
lazy from pillow_heif import register_heif_opener

# The converted file, a reason for refusing to convert it, or None if the file is corrupt.
type ConversionResult = bytes | str | None

MAX_PIXELS = 64_000_000  # an iPhone's largest panorama, about 250 MB once decoded
MAX_WEBP_PIXELS = 25_000_000  # the WebP decoder needs about 20 bytes per pixel
MAX_SECONDS = 3600
# Hz. Resampling from a very low rate expands one input frame to gigabytes.
SAMPLE_RATES = range(4_000, 384_001)
OUT_OF_MEMORY_REASON = "decoding it needs too much memory"
# Only these decoders receive untrusted files. Some of Pillow's other decoders start subprocesses.
_IMAGE_FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "AVIF", "BMP", "TIFF", "HEIF")
_OUTPUT_SAMPLE_RATE = 24_000  # Hz, as iMessage records


def convert_image(content: bytes, side: int) -> ConversionResult:
    """Return the image as WebP, rotated upright and scaled to fit `side` pixels, without EXIF data such as GPS."""
    register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
    Image.MAX_IMAGE_PIXELS = None  # replaced by the check below, which allows for reduced JPEG decoding
    with Image.open(BytesIO(content), formats=_IMAGE_FORMATS) as image:
        width, height = image.size
        image.draft(None, (side, side))  # a JPEG can be decoded at a fraction of its size
        # A progressive JPEG's coefficients are buffered at full size, whatever the output size.
        decoded_pixels = width * height if image.info.get("progressive") else image.width * image.height
        max_pixels = MAX_WEBP_PIXELS if image.format == "WEBP" else MAX_PIXELS
        if decoded_pixels > max_pixels:
            return f"the image has {width}x{height} pixels, and the limit is {max_pixels // 10**6} megapixels"
        image.thumbnail((side, side))
        output = BytesIO()
        icc_profile = image.info.get("icc_profile") if image.mode.startswith("RGB") else None
        ImageOps.exif_transpose(image).save(output, "WEBP", icc_profile=icc_profile)
        return output.getvalue()


def convert_audio(content: bytes, container: str) -> ConversionResult:
    """Return the audio as MP3.

    `container` is passed explicitly, because FFmpeg's format detection accepts playlists and opens their URLs.
    """
    output = BytesIO()
    with (
        av.open(BytesIO(content), "r", format=container) as source,
        av.open(output, "w", format="mp3") as target,
    ):
        track = target.add_stream("mp3", rate=_OUTPUT_SAMPLE_RATE, layout="mono")
        seconds = 0.0
        for frame in source.decode(audio=0):
            if frame.sample_rate not in SAMPLE_RATES:
                return (
                    f"the sample rate of {frame.sample_rate:,} Hz is not between "
                    f"{SAMPLE_RATES[0]:,} and {SAMPLE_RATES[-1]:,} Hz"
                )
            seconds += frame.samples / frame.sample_rate
            if seconds > MAX_SECONDS:
                return f"the recording is longer than {MAX_SECONDS // 60} minutes"
            frame.pts = None
            target.mux(track.encode(frame))
        target.mux(track.encode(None))
    return output.getvalue()


def _convert_file(content: bytes, media_type: str, side: int) -> ConversionResult:
    medium, _, subtype = media_type.partition("/")
    try:
        return convert_image(content, side) if medium == "image" else convert_audio(content, subtype)
    except MemoryError:
        return OUT_OF_MEMORY_REASON
    except Exception:  # the decoders raise many exception types for corrupt files, including IndexError
        return None


def _serve_requests() -> None:
    """Answer requests until the parent closes stdin."""
    # Ctrl-C reaches the whole process group; the parent handles it
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    warnings.simplefilter("ignore")
    while True:
        try:
            result = _convert_file(*pickle.load(sys.stdin.buffer))
        except EOFError:
            return
        pickle.dump(result, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve_requests()
