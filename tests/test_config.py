from operator import attrgetter
from pathlib import Path

import pytest

from msgbrowse.config import SETTING_KEYS, LLMSettings, load_settings
from msgbrowse.errors import UserError


def load_exclusions(**flags):
    return list(load_settings(**flags).journal.exclude_conversations)


def test_defaults():
    settings = load_settings()
    assert (settings.listen_addr, settings.llm.base_url) == ("127.0.0.1:8787", "http://127.0.0.1:11434/v1")
    assert (settings.llm.chat_model, settings.llm.context_tokens) == (None, 4096)


def test_variables_override_the_file_and_flags_override_variables(configure, monkeypatch, tmp_path):
    configure("llm:\n  chat_model: from-file\n  timeout: 5\n  extra_body: {think: false, top_k: 3}\n")
    monkeypatch.setenv("MSGBROWSE_LLM_CHAT_MODEL", "from-variable")
    llm = load_settings().llm
    assert (llm.chat_model, llm.timeout, llm.extra_body) == ("from-variable", 5, {"think": False, "top_k": 3})
    assert load_settings(data_dir=tmp_path / "other").data_dir == tmp_path / "other"


def test_boolean_words_in_extra_body_are_booleans(configure):
    configure("llm:\n  extra_body: {think: no, cache_prompt: On, n: 1, stop: [y, 'no']}")
    assert load_settings().llm.extra_body == {
        "think": False,
        "cache_prompt": True,
        "n": 1,
        "stop": ["y", "no"],
    }


def test_the_working_directory_is_never_searched(tmp_path, monkeypatch):
    (tmp_path / "config.yaml").write_text("llm: {chat_model: planted}")
    monkeypatch.chdir(tmp_path)
    assert load_settings().llm.chat_model is None


@pytest.mark.parametrize("variable", ["Cy, Di", '["Cy", "Di"]', "[Cy, Di]"])
def test_exclude_lists_are_concatenated(configure, monkeypatch, tmp_path, variable):
    configure("journal:\n  exclude_conversations: [Ada]")
    (tmp_path / "other.yaml").write_text("journal.exclude_conversations: Ben")
    monkeypatch.setenv("MSGBROWSE_JOURNAL_EXCLUDE_CONVERSATIONS", variable)
    assert load_exclusions(config_file=tmp_path / "other.yaml") == ["Ada", "Ben", "Cy", "Di"]


@pytest.mark.parametrize(("variable", "groups"), [("", ("Family",)), ("A, B", ("A", "B")), ("[]", ())])
def test_a_later_list_of_groups_replaces_an_earlier(configure, monkeypatch, variable, groups):
    configure("facts:\n  groups: Family")
    monkeypatch.setenv("MSGBROWSE_FACTS_GROUPS", variable)
    assert load_settings().facts.groups == groups


@pytest.mark.parametrize(
    ("host", "name", "local"),
    [
        ("127.0.0.1:11434", "qwen3:8b", True),
        ("[::1]", None, True),
        ("localhost", "cloudy:7b", True),
        ("localhost", "gpt-oss:120b-cloud", False),
        ("localhost", "GLM-4.6:Cloud", False),
        ("192.168.1.5", "qwen3:8b", False),
        ("localhost.example.com", "qwen3:8b", False),
    ],
)
def test_a_model_is_local_only_if_messages_stay_here(host, name, local):
    assert LLMSettings(base_url=f"http://{host}/v1", chat_model=name).is_local is local


def test_the_exclude_list_of_a_configured_data_directory_applies(monkeypatch, tmp_path, configure, data_dir):
    configure("journal: {exclude_conversations: [Ada]}")
    monkeypatch.delenv("MSGBROWSE_DATA_DIR")
    (tmp_path / "main.yaml").write_text("data_dir: data\narchive_root: ~/chats")
    settings = load_settings(tmp_path / "main.yaml")
    assert (settings.data_dir, settings.archive_root) == (data_dir, Path.home() / "chats")
    assert settings.journal.exclude_conversations == ("Ada",)


@pytest.mark.parametrize(
    "entry", ["+12025550111", "02075550123", "0755", "No", "1e3", "2024-01-01", "12:30", "None"]
)
def test_unquoted_entries_are_loaded_as_strings(configure, entry):
    configure(f"journal:\n  exclude_conversations:\n    - {entry}\n")
    assert load_exclusions() == [entry]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_windows_encodings_and_line_endings_are_accepted(configure, data_dir, encoding):
    configure("")
    (data_dir / "config.yaml").write_bytes("journal:\r\n  exclude_conversations: [Zoë]\r\n".encode(encoding))
    assert load_exclusions() == ["Zoë"]


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("exclude_conversations: [Ada]", "Did you mean journal.exclude_conversations"),
        ("journal:\nexclude_conversations: [Ada]", "Did you mean journal.exclude_conversations"),
        ("llm:\n  exclude_conversations: [Ada]", "Did you mean journal.exclude_conversations"),
        ("journal:\n  exclude_conversation: [Ada]", "Did you mean journal.exclude_conversations"),
        ("jornal:\n  exclude_conversations: [Ada]", "Did you mean journal.exclude_conversations"),
        ("journal:\n  - Ada", "Did you mean journal.exclude_conversations"),
        ("journal: {exclude_conversations: [Ada]}\njournal: {}", "line 2: journal is set twice"),
        ("journal:\n  exclude_conversations:\n    - Mum: mobile", "journal.exclude_conversations is invalid"),
        ("journal:\n  exclude_conversations:\n    -\n    - Ada", "empty entry"),
        ("llm:\n\tchat_model: x", "line 2"),
        ("llm: {base_url: localhost:11434}", "full URL"),
        ("llm: {timeout: soon}", "llm.timeout"),
        ("listen_addr: 8787", "HOST:PORT"),
        ("just words", "key: value"),
        ("%YAML 1.3\n---\npassword: x", "is not YAML text"),
        ("llm: {extra_body: {[[a]]: b}}", "is not YAML text"),
    ],
)
def test_mistakes_are_errors_that_name_the_fix(configure, text, expected_error):
    configure(text)
    with pytest.raises(UserError, match=expected_error):
        load_settings()


SENSITIVE_KEYS = ["password", "llm.api_key", "owner_names", "facts.groups", "journal.exclude_conversations"]


def load_value(key):
    value = attrgetter(key)(load_settings())
    return value[0] if isinstance(value, tuple) else value.get_secret_value()


@pytest.mark.parametrize("key", SENSITIVE_KEYS)
@pytest.mark.parametrize(
    "raw_value",
    [
        "#1Secret!",
        "my Secret #1 rocks",
        "&Secret",
        "&my Secret",
        "!Secret",
        "*Secret",
        "@Secret",
        "a: Secret",
    ],
)
def test_a_value_that_yaml_would_truncate_is_rejected_without_being_printed(configure, key, raw_value):
    configure(f"listen_addr: localhost:1\n{key}: {raw_value}\n")
    with pytest.raises(UserError, match=r"line 2: .*single quotes") as error:
        load_settings()
    assert "Secret" not in str(error.value).rpartition("config.yaml")[2]
    configure(f"{key}: '{raw_value}' #quoted\n")
    assert load_value(key) == raw_value


@pytest.mark.parametrize(
    "text",
    [
        "password: # Secret",
        "password: Secret # 1",
        "owner_names:\n  - Ada\n  - #1 Secret",
        "facts:\n  groups:\n  - Secret #2",
        "journal:\n  exclude_conversations:\n  - Secret # Jerry",
        "owner_names: [Ada, Secret #2]\nlisten_addr: localhost:1",
        "owner_names: ['Ada', #1 Secret,\n  Ben]",
        "owner_names: [#1 Secret,\n  Ben]",
        "llm: {api_key:Secret}",
        "password: 'Secret",
    ],
)
def test_other_ambiguous_forms_are_rejected(configure, text):
    configure(text)
    with pytest.raises(UserError, match=r"quotes|a space") as error:
        load_settings()
    assert "Secret" not in str(error.value).rpartition("config.yaml")[2]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_unambiguous_comments_are_ignored(configure, data_dir, encoding):
    text = """# mine
password: C#minor  # the usual
owner_names: # none yet
llm:
  chat_model: qwen3:8b #on Ollama
  api_key: sk-1 # work
facts:
  groups: [Family, # all of them
    Work] #two
journal:
  exclude_conversations: #private
    - Noor Park  # my ex
    #- Ben
    - Zoë  #"""
    configure("")
    (data_dir / "config.yaml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert (load_value("password"), load_value("llm.api_key")) == ("C#minor", "sk-1")
    assert (load_exclusions(), load_settings().facts.groups) == (["Noor Park", "Zoë"], ("Family", "Work"))


def test_a_misspelt_variable_or_file_name_is_an_error(monkeypatch, data_dir):
    data_dir.mkdir()
    (data_dir / "config.yml").write_text("")
    with pytest.raises(UserError, match="Rename it"):
        load_settings()
    monkeypatch.setenv("MSGBROWSE_EXCLUDE_CONVERSATIONS", "Ada")
    with pytest.raises(UserError, match="MSGBROWSE_JOURNAL_EXCLUDE_CONVERSATIONS"):
        load_settings()


def test_the_api_key_is_trimmed_and_never_printed(monkeypatch):
    monkeypatch.setenv("MSGBROWSE_LLM_API_KEY", "sk-secret\n")
    assert load_settings().llm.api_key.get_secret_value() == "sk-secret"
    monkeypatch.setenv("MSGBROWSE_LLM_API_KEY", "sk-secret\nmore")
    with pytest.raises(UserError) as error:
        load_settings()
    assert "sk-secret" not in str(error.value)


def test_the_manual_lists_every_key():
    page = (Path(__file__).parents[1] / "docs" / "configuration.md").read_text(encoding="utf-8")
    assert [key for key in SETTING_KEYS if f"| `{key}` |" not in page] == []


@pytest.mark.parametrize("text", ["data_dir:\n  password: sesame", "data_dir: [a]", "archive_root: [a, b]"])
def test_a_path_setting_that_is_not_text_is_an_error(monkeypatch, tmp_path, text):
    monkeypatch.delenv("MSGBROWSE_DATA_DIR")
    (tmp_path / "settings.yaml").write_text(text)
    with pytest.raises(UserError, match="must be one path"):
        load_settings(tmp_path / "settings.yaml")
