"""Serve the built-in model with another adapter, to evaluate it. Usage: python -m scripts.serve_adapter FILE PORT"""

import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from msgbrowse.domain.builtin_model import BUILTIN_MODEL_NAME
from msgbrowse.launcher import builtin, hub
from msgbrowse.launcher.granite import CHECKPOINT_FILE_NAMES, write_gguf
from msgbrowse.launcher.local_model import build_server_config
from msgbrowse.launcher.server import find_server_executable, run_server


def serve_adapter(adapter_path: Path, port: int) -> None:
    """Download the base model, merge the adapter into a temporary GGUF file, and serve it on `port` until stopped."""
    plan = hub.plan_download(builtin.BASE_REPOSITORY, builtin.BASE_REVISION, CHECKPOINT_FILE_NAMES)
    with tempfile.TemporaryDirectory() as directory:
        weights_path = Path(directory, "merged.gguf")
        write_gguf(hub.download_files(plan, print), adapter_path, weights_path)
        config = build_server_config(BUILTIN_MODEL_NAME, weights_path, port)
        with run_server(find_server_executable(), config) as process:
            print(f"Serving {BUILTIN_MODEL_NAME} at {config.origin}/v1", flush=True)
            process.wait()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        serve_adapter(Path(sys.argv[1]), int(sys.argv[2]))
