"""Build the wheel, install it outside the checkout, and take it through import, facts and serve."""

import os
import re
import subprocess
import sys
import tempfile
import urllib.request
import venv
from pathlib import Path

from tests.model_server import ModelServer

CHECKOUT = Path(__file__).resolve().parents[1]


def install_wheel(work_directory: Path) -> Path:
    """Build the wheel, install it into a new virtual environment, and return the path of its executable."""
    build_command = [sys.executable, "-m", "build", "--outdir", str(work_directory), str(CHECKOUT)]
    subprocess.run(build_command, check=True, stdout=subprocess.DEVNULL)
    venv.create(work_directory / "venv", with_pip=True)
    script_directory = work_directory / "venv" / ("Scripts" if os.name == "nt" else "bin")
    subprocess.run(
        [script_directory / "python", "-m", "pip", "install", "-q", *work_directory.glob("*.whl")], check=True
    )
    return script_directory / "msgbrowse"


def check_installation(executable: Path, work_directory: Path) -> None:
    """Import the demo, extract facts with a scripted endpoint, and fetch a page with its links and assets."""
    command = [executable, "--data-dir", work_directory / "data"]
    base_environment = {
        name: value for name, value in os.environ.items() if not name.startswith("MSGBROWSE_")
    }
    with ModelServer() as model:
        environment = base_environment | {
            "MSGBROWSE_LLM_BASE_URL": model.url,
            "MSGBROWSE_LLM_CHAT_MODEL": "scripted",
        }
        for arguments in (["import", CHECKOUT / "demo"], ["facts"]):
            subprocess.run([*command, *arguments], check=True, cwd=work_directory, env=environment)
    serve_command = [*command, "serve", "--listen-addr", "127.0.0.1:0"]
    with subprocess.Popen(
        serve_command, cwd=work_directory, env=base_environment, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            address = server.stdout.readline().split()[-1].rstrip("/")
            fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
            page = fetch(f"{address}/c/1").read().decode()
            for link_pattern in (r"/c/1/at/\d+", r"/static/[^\"]+\.css", r"/static/[^\"]+\.js"):
                links = re.findall(link_pattern, page)
                if not links or not all(fetch(address + link).read() for link in links):
                    sys.exit(f"The installed program serves no {link_pattern}")
        finally:
            server.terminate()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work_directory:
        check_installation(install_wheel(Path(work_directory)), Path(work_directory))
    print("The wheel imports, extracts and serves.")
