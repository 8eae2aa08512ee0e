"""Settings: defaults, then config.yaml, then MSGBROWSE_* variables, then flags."""

import json
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import urlsplit

import platformdirs
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    SecretStr,
    ValidationError,
    create_model,
)

from msgbrowse.config.layers import (
    CONFIG_FILE_NAME,
    EXCLUDE_KEY,
    GROUPS_KEY,
    expand_home,
    get_variable_name,
    read_config_directory,
    read_config_file,
    read_environment,
)
from msgbrowse.domain.builtin_model import BUILTIN_MODEL_NAME
from msgbrowse.errors import UserError
from msgbrowse.sources.registry import APP_NAMES, get_root_setting_name

BULK_CHECKS_PER_CALL = 25  # from this many, the instruction has fewer tokens than the cases


def split_address(address: str) -> tuple[str, int]:
    """Return the host and the port of `HOST:PORT`. Raises ValueError."""
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise ValueError("write it as HOST:PORT, such as 127.0.0.1:8787")
    return host.strip("[]"), int(port)


def build_local_url(host: str, port: int) -> str:
    """Return the URL at which a browser on this computer reaches a server bound to `host` and `port`."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _is_private_host(host: str) -> bool:
    """Return whether `host` is this computer or is on a private network."""
    try:
        return not ip_address(host).is_global
    except ValueError:
        return "." not in host or host.lower().endswith((".local", ".lan", ".home.arpa"))


def _validate_address(address: str) -> str:
    split_address(address)
    return address


def _validate_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("write a full URL, such as http://127.0.0.1:11434/v1")
    if parts.username or parts.password:
        raise ValueError("keep credentials out of the URL and put the key in llm.api_key")
    return url.rstrip("/")


def _validate_list_entry(name: object) -> object:
    if not name:
        raise ValueError("it has an empty entry. Remove it, or put the name in quotes")
    if not isinstance(name, str):
        raise ValueError("an entry is not plain text. Put a name that contains a colon or brackets in quotes")
    return name


def _validate_api_key(key: SecretStr) -> SecretStr:
    text = key.get_secret_value().strip()
    if not (text.isascii() and text.isprintable()):
        raise ValueError("it must contain only printable ASCII characters; paste it again")
    return SecretStr(text)


AbsolutePath = Annotated[Path, AfterValidator(lambda path: expand_home(path).absolute())]
Names = tuple[Annotated[str, BeforeValidator(_validate_list_entry)], ...]
JsonObject = Annotated[dict[str, Any], BeforeValidator(lambda v: json.loads(v) if isinstance(v, str) else v)]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)


class LLMSettings(_Section):
    base_url: Annotated[str, AfterValidator(_validate_url)] = "http://127.0.0.1:11434/v1"
    chat_model: str | None = None
    api_key: Annotated[SecretStr, AfterValidator(_validate_api_key)] | None = None
    local_model: str | None = None  # what `facts --local` serves; by default, it depends on the language
    timeout: float = Field(default=600, gt=0, le=86_400)
    context_tokens: int = Field(default=4096, ge=512, le=10_000_000)
    checks_per_call: int | None = Field(default=None, ge=1, le=200)
    extra_body: JsonObject = {}
    ca_bundle: AbsolutePath | None = None

    @property
    def is_builtin_model(self) -> bool:
        """Whether `chat_model` is the built-in extractor, which needs the prompts that it was trained on."""
        return self.chat_model == BUILTIN_MODEL_NAME

    @property
    def cases_per_call(self) -> int:
        """The number of facts to verify in one request, unless the classifier's trial raises the default of 1.

        A self-hosted server caches the prompt's examples, so the default there is 1. A hosted service charges
        for them in every request, so there they are shared between many facts.
        """
        host = urlsplit(self.base_url).hostname or ""
        is_self_hosted = _is_private_host(host) and not self._is_cloud_model
        return self.checks_per_call or (1 if is_self_hosted else BULK_CHECKS_PER_CALL)

    @property
    def _is_cloud_model(self) -> bool:
        return (self.chat_model or "").lower().removesuffix(":latest").endswith(("-cloud", ":cloud"))

    @property
    def is_local(self) -> bool:
        """Whether messages stay on this machine. Ollama forwards requests for cloud models to its servers."""
        return is_loopback(urlsplit(self.base_url).hostname or "") and not self._is_cloud_model


class FactsSettings(_Section):
    groups: Names = ()
    shortlist_only: bool = False


class JournalSettings(_Section):
    exclude_conversations: Names = ()


_ROOT_FIELDS: dict[str, Any] = {
    get_root_setting_name(source): (AbsolutePath | None, None) for source in APP_NAMES
}
if TYPE_CHECKING:
    _RootSettings = _Section
else:
    _RootSettings = create_model("_RootSettings", __base__=_Section, **_ROOT_FIELDS)


@dataclass(frozen=True, slots=True, kw_only=True)
class OuterLayers:
    """What the layers outside the data directory's config.yaml set. Each is named by its variable or its path."""

    # the exclude list of each layer in force
    exclusions: dict[str, frozenset[str]] = field(default_factory=dict)
    groups: str | None = None  # the layer that replaces the data directory's facts.groups


class Settings(_RootSettings):
    data_dir: AbsolutePath
    owner_names: Names = ()
    listen_addr: Annotated[str, AfterValidator(_validate_address)] = "127.0.0.1:8787"
    password: SecretStr | None = None
    llm: LLMSettings = LLMSettings()
    facts: FactsSettings = FactsSettings()
    journal: JournalSettings = JournalSettings()
    _layers: OuterLayers = PrivateAttr(default_factory=OuterLayers)

    @property
    def layers(self) -> OuterLayers:
        return self._layers

    @property
    def web_url(self) -> str:
        """The base URL of the web interface, for links that are opened on this computer."""
        host, port = split_address(self.listen_addr)
        return build_local_url(host, port)

    @property
    def export_roots(self) -> dict[str, Path | None]:
        """The configured export path of each source, or None."""
        return {source: getattr(self, get_root_setting_name(source)) for source in APP_NAMES}


_SECTIONS: dict[str, type[BaseModel]] = {
    "llm": LLMSettings,
    "facts": FactsSettings,
    "journal": JournalSettings,
}
SETTING_KEYS = [name for name in Settings.model_fields if name not in _SECTIONS] + [
    f"{section}.{name}" for section, model in _SECTIONS.items() for name in model.model_fields
]


def get_default_data_dir() -> Path:
    return platformdirs.user_data_path("msgbrowse", appauthor=False)


def load_settings(config_file: Path | None = None, data_dir: Path | None = None) -> Settings:
    """Return the settings merged from all layers. Raises UserError if a file, variable or value is invalid.

    `config_file` and `data_dir` are the command-line flags. A later layer replaces a value, except that the exclude
    lists of all layers are concatenated, and that of the data directory always applies.
    """
    environment = dict(read_environment(SETTING_KEYS))
    initial_dir = Path(data_dir or environment.get("data_dir") or get_default_data_dir())
    primary = (
        read_config_file(config_file, SETTING_KEYS)
        if config_file
        else read_config_directory(initial_dir, SETTING_KEYS)
    )
    # The primary file may name another data directory, which can have a config.yaml too.
    data_dir = Path(data_dir or environment.get("data_dir") or primary.get("data_dir") or initial_dir)
    secondary = (
        read_config_directory(data_dir, SETTING_KEYS) if config_file or data_dir != initial_dir else {}
    )
    values = ({} if config_file else secondary) | primary | environment | {"data_dir": data_dir}
    values[EXCLUDE_KEY] = [
        name for layer in (secondary, primary, environment) for name in layer.get(EXCLUDE_KEY, [])
    ]

    nested: dict[str, Any] = {}
    for key, value in values.items():
        section, _, name = key.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[name] = value
    try:
        settings = Settings.model_validate(nested)
    except ValidationError as error:
        problem = error.errors()[0]  # not str(error), which would quote the value, possibly a secret
        key = ".".join(part for part in problem["loc"][:2] if isinstance(part, str))
        raise UserError(
            f"The setting {key} is invalid: {problem['msg'].removeprefix('Value error, ')}."
        ) from None
    primary_path = config_file or expand_home(initial_dir) / CONFIG_FILE_NAME
    settings._layers = _describe_layers(
        settings.data_dir, primary_path, bool(config_file), primary, environment
    )
    return settings


def _describe_layers(
    data_dir: Path,
    path: Path,
    is_config_option: bool,
    file_values: dict[str, Any],
    environment: dict[str, Any],
) -> OuterLayers:
    """Return the exclude lists and the source of facts.groups that come from outside the data directory.

    `file_values` are those of the primary file `path`, which is ignored if it is the data directory's own.
    `is_config_option` says that --config named it.
    """
    exclude_lists, groups_layer = {}, None
    if path.resolve() != (data_dir / CONFIG_FILE_NAME).resolve():
        layer = str(path.resolve())
        exclude_lists[layer] = file_values.get(EXCLUDE_KEY, [])
        groups_layer = layer if is_config_option or GROUPS_KEY in file_values else None
    if EXCLUDE_KEY in environment:
        exclude_lists[get_variable_name(EXCLUDE_KEY)] = environment[EXCLUDE_KEY]
    return OuterLayers(
        exclusions={layer: frozenset(map(str.strip, entries)) for layer, entries in exclude_lists.items()},
        groups=get_variable_name(GROUPS_KEY) if GROUPS_KEY in environment else groups_layer,
    )
