import re

import pytest

from msgbrowse.config import SETTING_KEYS
from msgbrowse.config.editing import add_list_entries, remove_list_entries
from msgbrowse.config.layers import EXCLUDE_KEY, GROUPS_KEY, read_config_directory

CONFIG = """\
# My settings
password: 0755
owner_names: [Robin Vale, +12025550100, No, 1e3, 2024-01-01]
llm:
  extra_body: {think: false, top_k: 3, stop: null}
journal:
  exclude_conversations:
    # family
    - Noor Park  # my ex
    # work
    - +12025550111

# Groups
facts:
  groups: [Family, 'Club #1']  # both
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "",
        "# mine",
        "---\n# mine\narchive_root: chats",
        "journal:\n",
        "journal:\n  # mine\npassword: x\n",
        "journal:\n  exclude_conversations:\n  # mine\npassword: x\n",
        "journal:\n  exclude_conversations: Cy\n# mine\npassword: x\n",
        "journal: {}",
        "journal:\r\n  exclude_conversations:\r\n    # mine\r\n    - +12025550111\r\n",
        "journal:\n  exclude_conversations:\n  - Cy\npassword: x",
        "journal:\n  exclude_conversations:\npassword: x",
        "journal.exclude_conversations: Cy   # mine",
        "journal.exclude_conversations: []",
        '{"journal": {"exclude_conversations": ["Cy"]}}',
    ],
)
def test_adding_and_removing_entries_preserves_other_settings_and_comments(tmp_path, text, encoding):
    (tmp_path / "config.yaml").write_bytes(text.encode(encoding))
    before = read_config_directory(tmp_path, SETTING_KEYS)
    names = ['Zoë "Z" #1: 🐝', "+4420"]
    assert add_list_entries(tmp_path, EXCLUDE_KEY, names) == names
    assert read_config_directory(tmp_path, SETTING_KEYS) == before | {
        EXCLUDE_KEY: names + before.get(EXCLUDE_KEY, [])
    }
    assert remove_list_entries(tmp_path, EXCLUDE_KEY, [*names, "Nobody"]) == names
    assert {EXCLUDE_KEY: []} | read_config_directory(tmp_path, SETTING_KEYS) == {EXCLUDE_KEY: []} | before
    assert ("# mine" in (tmp_path / "config.yaml").read_text()) == ("# mine" in text)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("key", "entries", "removed_texts"),
    [
        (EXCLUDE_KEY, ["Noor Park"], ["    - Noor Park  # my ex\n"]),
        (EXCLUDE_KEY, ["+12025550111"], ["    - +12025550111\n"]),
        (EXCLUDE_KEY, ["Noor Park", "+12025550111"], ["    - Noor Park  # my ex\n", "    - +12025550111\n"]),
        (GROUPS_KEY, ["Family"], ["Family, "]),
    ],
)
def test_removing_entries_changes_only_their_text(tmp_path, key, entries, removed_texts, newline):
    path = tmp_path / "config.yaml"
    path.write_text(CONFIG, newline=newline)
    assert remove_list_entries(tmp_path, key, entries) == entries
    expected = CONFIG
    for text in removed_texts:
        expected = expected.replace(text, "")
    # ruamel.yaml keeps a comment in its column.
    assert re.sub(r"\] +#", "]  #", path.read_text(newline="")) == expected.replace("\n", newline)


@pytest.mark.parametrize("key", [EXCLUDE_KEY, GROUPS_KEY])
def test_adding_an_entry_keeps_every_comment(tmp_path, key):
    path = tmp_path / "config.yaml"
    path.write_text(CONFIG)
    assert add_list_entries(tmp_path, key, ["A much longer name"]) == ["A much longer name"]
    assert add_list_entries(tmp_path, key, ["A much longer name"]) == []
    assert re.findall("# .*", path.read_text()) == re.findall("# .*", CONFIG)


def test_reindenting_keeps_comments_unambiguous(tmp_path):
    (tmp_path / "config.yaml").write_text(
        "facts:\n  groups:\n  - Family  # all of them\npassword:    a b  # mine\n"
    )
    add_list_entries(tmp_path, GROUPS_KEY, ["Club"])
    assert read_config_directory(tmp_path, SETTING_KEYS) == {
        GROUPS_KEY: ["Club", "Family"],
        "password": "a b",
    }


def test_a_missing_file_is_created(tmp_path):
    add_list_entries(tmp_path, GROUPS_KEY, ["Club"])
    assert (tmp_path / "config.yaml").read_text() == 'facts:\n  groups:\n    - "Club"\n'
