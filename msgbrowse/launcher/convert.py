"""Converts any Hugging Face checkpoint to a GGUF file with llama.cpp's converter and llama-quantize."""

import shutil
import sys
from pathlib import Path

from msgbrowse.launcher import build_tools, hub
from msgbrowse.launcher.cache import check_disk_space
from msgbrowse.launcher.progress import MEGABYTE, StatusCallback, format_size

# Lower bounds only: pip picks the newest release that has a wheel for the running Python.
_CONVERTER_PACKAGES = ("torch>=2.11", "transformers>=5.27", "sentencepiece", "protobuf")
# Approximate sizes of those packages. On Linux, PyPI's PyTorch depends on the CUDA libraries.
_PACKAGE_DOWNLOAD_BYTES = (3100 if sys.platform == "linux" else 300) * MEGABYTE
_PACKAGE_DISK_BYTES = (5500 if sys.platform == "linux" else 1200) * MEGABYTE
# The 16-bit GGUF file and the 4-bit one exist at the same time.
_CONVERSION_SIZE_RATIO = 1.35
_QUANTIZER = "llama-quantize"
# Optimize only the C code, which does the arithmetic. The C++ code compiles much faster unoptimized.
_QUANTIZER_CMAKE_OPTIONS = (
    "CMAKE_BUILD_TYPE=None",
    "CMAKE_C_FLAGS=-O2",
    "BUILD_SHARED_LIBS=OFF",
    "LLAMA_BUILD_SERVER=OFF",
    "LLAMA_BUILD_APP=OFF",
)


def convert_checkpoint(
    checkpoint: Path | hub.DownloadPlan,
    checkpoint_bytes: int,
    output_path: Path,
    report_status: StatusCallback,
) -> None:
    """Write `output_path` atomically: Q4_0, or Q8_0 if llama-quantize is neither installed nor buildable.

    `checkpoint` is a directory, or the plan to download one. The compiler, the disk space and the resolution of the
    packages are checked before any download, and the checkpoint comes last. The caller must hold the model lock.
    """
    quantizer: str | Path | None = shutil.which(_QUANTIZER) or shutil.which(
        _QUANTIZER, path=build_tools.get_program_directory()
    )
    must_build_quantizer = not quantizer and build_tools.has_compiler()
    work_directory = output_path.parent / "converting"
    pending_bytes = 0 if isinstance(checkpoint, Path) else checkpoint.pending_bytes
    _check_sizes(work_directory, checkpoint_bytes, pending_bytes, report_status)
    if not quantizer and not must_build_quantizer:
        report_status("There is no llama-quantize and no C++ compiler, so the file will be Q8_0, not Q4_0.")

    with build_tools.create_build_environment(work_directory, report_status) as environment:
        packages = (*_CONVERTER_PACKAGES, *(build_tools.BUILD_PACKAGES if must_build_quantizer else ()))
        environment.install_packages("Installing the converter's packages", packages)
        source_directory = environment.download_source()
        if must_build_quantizer:
            quantizer = _build_quantizer(environment, source_directory)
        if not isinstance(checkpoint, Path):
            checkpoint = hub.download_files(checkpoint, report_status)

        result_path = environment.directory / "converted.gguf"
        converter = (environment.python, source_directory / "convert_hf_to_gguf.py")
        options = ("--outtype", "auto" if quantizer else "q8_0", "--outfile", result_path)
        environment.run_step("Converting the model", *converter, checkpoint, *options)
        if quantizer:
            quantized_path = environment.directory / "quantized.gguf"
            environment.run_step("Quantizing the model", quantizer, result_path, quantized_path, "Q4_0")
            result_path = quantized_path
        result_path.replace(output_path)


def _build_quantizer(environment: build_tools.BuildEnvironment, source_directory: Path) -> Path:
    """Compile llama-quantize, keep it in the cache for later conversions, and return its path."""
    output_directory = environment.build_programs(source_directory, [_QUANTIZER], _QUANTIZER_CMAKE_OPTIONS)
    program_directory = build_tools.get_program_directory()
    program_directory.mkdir(exist_ok=True)
    return next(output_directory.glob(f"{_QUANTIZER}*")).move_into(program_directory)  # with .exe on Windows


def _check_sizes(
    work_directory: Path, checkpoint_bytes: int, pending_bytes: int, report_status: StatusCallback
) -> None:
    """Check the disk space and report the sizes. `pending_bytes` of the checkpoint are still to be downloaded."""
    tool_download_bytes = _PACKAGE_DOWNLOAD_BYTES + build_tools.SOURCE_DOWNLOAD_BYTES
    # pip deletes the downloaded wheels before the conversion writes its files.
    peak_file_bytes = max(tool_download_bytes, round(checkpoint_bytes * _CONVERSION_SIZE_RATIO))
    work_bytes = _PACKAGE_DISK_BYTES + build_tools.BUILD_DISK_BYTES + peak_file_bytes
    hub_requirements = [(hub.get_hub_cache_directory(), pending_bytes)] if pending_bytes else []
    check_disk_space((work_directory, work_bytes), *hub_requirements)
    weights_part = (
        f"{format_size(pending_bytes)} of weights from huggingface.co and " if pending_bytes else ""
    )
    report_status(
        f"Converting the model for llama.cpp, once. That downloads {weights_part}about "
        f"{format_size(tool_download_bytes)} of tools, and needs about {format_size(work_bytes + pending_bytes)} of "
        "disk space while it runs."
    )
