"""Have release e8b7231 import the exports that it misparses, and save its database for test_repairs.py.

python -m tests.sources.misparsed.make CHECKOUT_OF_e8b7231
"""

import gzip
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

HERE = Path(__file__).parent
DATABASE = HERE / "msgbrowse.sqlite.gz"
REPORTED = HERE.parents[1] / "reported"
EXPORTS = [*sorted(REPORTED.glob("meta-*")), *sorted(REPORTED.glob("sms-*")), HERE / "export"]
OWNER = "Robin Vale"


def write_database(checkout):
    with tempfile.TemporaryDirectory() as directory:
        copies = [shutil.copytree(export, Path(directory, export.name)) for export in EXPORTS]
        command = [
            sys.executable,
            "-m",
            "msgbrowse",
            "--data-dir",
            f"{directory}/data",
            "import",
            "--owner",
            OWNER,
        ]
        environment = os.environ | {"TZ": "UTC", "PYTHONPATH": checkout}
        subprocess.run([*command, *copies], cwd=checkout, env=environment, check=True)
        with closing(sqlite3.connect(f"{directory}/data/msgbrowse.sqlite")) as connection:
            connection.execute("VACUUM INTO ?", (f"{directory}/copy.sqlite",))
        DATABASE.write_bytes(gzip.compress(Path(directory, "copy.sqlite").read_bytes(), mtime=0))


if __name__ == "__main__":
    write_database(sys.argv[1])
