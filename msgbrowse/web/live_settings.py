"""Reload settings when the config file changes, so that exclusions and passwords apply without a restart."""

import re
import threading
from pathlib import Path

from msgbrowse.config import Settings, get_default_data_dir, load_settings
from msgbrowse.config.layers import CONFIG_FILE_NAME, read_config_text
from msgbrowse.errors import UserError

_PASSWORD_LINE = re.compile(r"^[^#\n]*\bpassword[\"' ]*[:=]", re.MULTILINE | re.IGNORECASE)


class LiveSettings:
    """The current settings. While the file is invalid, the last valid ones apply and `problem` has the error."""

    def __init__(self, config_file: Path | None, data_dir: Path | None) -> None:
        self._load_arguments = (config_file, data_dir)
        self.current = load_settings(config_file, data_dir)
        self.problem: str | None = None
        primary_file = config_file or get_default_data_dir() / CONFIG_FILE_NAME
        self._files = (primary_file, self.current.data_dir / CONFIG_FILE_NAME)
        self._contents: list[str | None] = []
        self._lock = threading.Lock()

    @property
    def password_pending(self) -> bool:
        """Whether an invalid file sets the first password, in which case no page may be served."""
        if not self.problem or self.current.password:
            return False
        return any(_PASSWORD_LINE.search(text) for text in self._contents if text)

    def load_current(self) -> Settings:
        """Refresh and return `current`. A switch edits the config file between two transactions of one request."""
        self.refresh()
        return self.current

    def refresh(self) -> None:
        """Reload `current` if a config file has changed, or set `problem` if loading fails."""
        # Compare contents, because two saves in quick succession can have the same mtime.
        contents = [_read_file(file) for file in self._files]
        if contents == self._contents:
            return
        with self._lock:
            try:
                settings = load_settings(*self._load_arguments)
                if settings.data_dir != self.current.data_dir:
                    raise UserError("The data folder has changed. Restart `msgbrowse serve`.")
                self.current, self.problem = settings, None
            except (UserError, OSError) as error:
                self.problem = str(error)
            self._contents = contents


def _read_file(file: Path) -> str | None:
    try:
        return read_config_text(file, errors="replace")
    except OSError:
        return None
