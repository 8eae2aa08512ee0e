"""Compiles llama-server on processors with AVX-512 VNNI, where it processes prompts twice as fast as xllamacpp."""

import shutil
from pathlib import Path

from filelock import FileLock

from msgbrowse.errors import UserError
from msgbrowse.launcher import build_tools
from msgbrowse.launcher.cache import check_disk_space
from msgbrowse.launcher.progress import StatusCallback, format_size

CPU_INFO_PATH = Path("/proc/cpuinfo")
# The server is moved last, so its presence marks a complete build.
_TARGETS = ("llama-quantize", "llama-server")
_CMAKE_OPTIONS = (
    "CMAKE_BUILD_TYPE=Release",
    "GGML_NATIVE=ON",
    "BUILD_SHARED_LIBS=OFF",
    "LLAMA_USE_PREBUILT_UI=OFF",
)


def find_native_server() -> str | None:
    """Return the path of the llama-server that `build_native_server` compiled, if there is one."""
    server_path = build_tools.get_program_directory() / "llama-server"
    return str(server_path) if server_path.exists() else None


def build_native_server(report_status: StatusCallback) -> None:
    """Compile llama-server if it would be faster and is missing. A failed build is reported and not retried."""
    directory = build_tools.get_program_directory()
    failure_marker = directory / "build-failed"
    has_vnni = CPU_INFO_PATH.exists() and "avx512_vnni" in CPU_INFO_PATH.read_text()
    if not has_vnni or find_native_server() or failure_marker.exists() or not build_tools.has_compiler():
        return
    directory.mkdir(parents=True, exist_ok=True)
    with FileLock(directory / "building.lock"):
        try:
            # Another process may have built it while this one waited for the lock.
            if not find_native_server():
                _compile_programs(directory, report_status)
        except build_tools.ToolError as error:
            failure_marker.write_text(error.cause)
            report_status(
                f"The build failed ({error.cause}), so the packaged server is used. To retry, delete {failure_marker}."
            )
        except UserError:
            report_status(
                "There is too little disk space to build llama.cpp, so the packaged server is used."
            )


def _compile_programs(output_directory: Path, report_status: StatusCallback) -> None:
    check_disk_space((output_directory, build_tools.BUILD_DISK_BYTES))
    report_status(
        "Building llama.cpp for this processor, once, which doubles its speed. That downloads about "
        f"{format_size(build_tools.SOURCE_DOWNLOAD_BYTES)} and takes a few minutes."
    )
    with build_tools.create_build_environment(output_directory / "building", report_status) as environment:
        environment.install_packages("Installing CMake", build_tools.BUILD_PACKAGES)
        program_directory = environment.build_programs(
            environment.download_source(), _TARGETS, _CMAKE_OPTIONS
        )
        for name in _TARGETS:
            shutil.move(program_directory / name, output_directory / name)
