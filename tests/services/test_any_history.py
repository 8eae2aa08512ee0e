"""After any sequence of commands, no message is sent by mistake, attributed to the wrong person, lost or revived.

Each message body contains a tag with its chat and its writer, so the checks do not rely on the program's identities.
For a longer search, set HISTORIES to the number of sequences.
"""

import json
import os
import re
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from click.testing import CliRunner
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from msgbrowse.cli import main
from msgbrowse.config import load_settings
from msgbrowse.database.connection import DATABASE_FILE_NAME, Database
from msgbrowse.services.facts.contact_facts import get_facts_by_contact
from msgbrowse.services.unit_of_work import UnitOfWorkFactory
from tests.model_server import build_fact

# A person is one app's account. Only the JSON Lines app "Chatter" has sender IDs.
LABELS = {"ann": "Ann", "noor": "Noor", "gran": "Gran", "sam": "Sam", "samuel": "Sam", "nora": "Noor"}
LABELS |= {"kit": "Kit", "samira": "Sam", "samson": "Sam", "lena": "Lena", "otto": "Otto"}
LABELS |= {"uma": "Uma", "kitty": "Kit", "kitson": "Kit"}
# By key: the app, the title of a group, and the writers.
CHATS = {
    "a": ("signal", None, ["ann"]),
    "b": ("signal", None, ["noor"]),
    "c": ("signal", "Family", ["ann", "noor", "gran"]),
    "d": ("Chatter", None, ["sam"]),
    "e": ("Chatter", None, ["samuel"]),
    "f": ("Chatter", None, ["nora"]),
    "g": ("Chatter", "Band", ["sam", "nora", "kit"]),
    "h": ("Chatter", "Both", ["sam", "samuel", "kit"]),
    "i": ("Chatter", "Notices", ["nora"]),
    "j": ("whatsapp", None, ["samira"]),
    "k": ("whatsapp", None, ["samson"]),
    "l": ("whatsapp", "Crew", ["lena", "otto"]),
    "m": ("Slack", "Family!!", ["uma", "kitty"]),
    "n": ("Discord", None, ["kitson"]),
}
RELABELLED_CHATS = {"gran": "c", "lena": "l", "otto": "l"}  # people who write in one group only
NICKNAMES = ["Doctor", "Neighbour", "Kit"]
TAG = re.compile(r"zq(\w)_([a-z]+)_(\d+)")  # chat key, writer and message number
INITIAL_MESSAGE_COUNT = 30  # enough to identify a chat after its directory is renamed

chat_keys = st.sampled_from(sorted(CHATS))
indexes = st.integers(0, 59)  # taken modulo the length of the list at the time


@dataclass
class Export:
    """One chat's file, which holds the messages numbered `first` to `end - 1`."""

    key: str
    first: int = 0
    end: int = INITIAL_MESSAGE_COUNT
    is_renamed: bool = False

    @property
    def name(self):
        _, title, writers = CHATS[self.key]
        return (title or LABELS[writers[0]]) + ("Renamed" if self.is_renamed else "")

    def iter_messages(self):
        writers = [*CHATS[self.key][2], "me"]
        for number in range(self.first, self.end):
            writer = writers[number % len(writers)]
            time = datetime(2024, 1, 13) + timedelta(hours=7 * number, minutes=number + ord(self.key))
            yield time, writer, f"What about zq{self.key}_{writer}_{number} and its story?"

    def write_file(self, root, labels):
        app, title, _ = CHATS[self.key]
        messages = [(time, who, labels.get(who, "Me"), text) for time, who, text in self.iter_messages()]
        if app == "signal":
            path = root / app / self.name / "chat.md"
            rows = [f"[{time}] {label}: {text}  \n" for time, _, label, text in messages]
        elif app == "whatsapp":
            path = root / self.key / f"WhatsApp Chat with {self.name}.txt"
            rows = [f"{time:%d/%m/%Y, %H:%M} - {label}: {text}" for time, _, label, text in messages]
        else:
            path = root / f"{self.key}.jsonl"
            header = {"chat": self.key, "name": self.name, "kind": "group" if title else "direct"}
            rows = [json.dumps({"msgbrowse": 1, "app": app}), json.dumps(header)]
            for time, who, label, text in messages:
                sender = {"me": True} if who == "me" else {"sender": label}
                if app == "Chatter" and who != "me":
                    sender["sender_id"] = who
                rows.append(json.dumps({"chat": self.key, "time": str(time), "text": text} | sender))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(rows) + "\n")
        return path


@dataclass
class ExpectedArchive:
    """The part of the expected state that a restore resets."""

    bodies: set = field(default_factory=set)
    rows_by_body: dict = field(default_factory=dict)  # the message's ID, hash and conversation ID
    keys_by_conversation: dict = field(default_factory=dict)
    names: dict = field(default_factory=lambda: {person: {label} for person, label in LABELS.items()})
    marks: dict = field(default_factory=dict)  # chat key -> kind
    joined: dict = field(default_factory=dict)  # chat key -> both keys of the user's join
    corrections: set = field(default_factory=set)


def extract_facts(call):
    """Reply with a unique fact and a common one, for the first and the last message."""
    tags = [(n, match) for n, line in enumerate(call.lines, 1) if (match := TAG.search(line))]
    return [
        build_fact(text, n) for n, tag in tags[:1] + tags[-1:] for text in (f"Has {tag[0]}", "Likes a story")
    ]


def parse_tag(body):
    """Return (chat key, writer)."""
    return TAG.search(body).group(1, 2)


STEPS = []


def register_step(weight=1, **arguments):
    """Add a step to the only rule. With several rules, Hypothesis would omit some from each of the few sequences."""

    def register(method):
        STEPS.extend([(method.__name__, st.fixed_dictionaries(arguments))] * weight)
        return method

    return register


class History(RuleBasedStateMachine):
    """State machine that runs random commands and compares the database with an `ExpectedArchive`."""

    def __init__(self, data_dir, empty_database, model):
        super().__init__()
        self.data_dir, self.root, self.model = data_dir, data_dir.with_name("exports"), model
        for directory in (self.data_dir, self.root):
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
        shutil.copy(empty_database, data_dir / DATABASE_FILE_NAME)
        self.uow_factory = UnitOfWorkFactory(Database(data_dir), load_settings)  # long-lived, like a server's
        self.exports = {key: Export(key) for key in CHATS}
        self.labels = dict(LABELS)
        self.files = {}  # path -> (chat key, bodies)
        self.imported_keys = set()
        self.expected, self.expected_in_backup = ExpectedArchive(), None
        self.entries, self.groups = [], []
        self.keys_by_group_entry = {}  # the chats that each entry of facts.groups could first have matched
        self.excluded_before_restore = set()
        self.forgotten_people = set()
        self.erased_tags = set()  # (chat key, writer) pairs that must never be stored again
        self.save_settings()

    def teardown(self):
        self.uow_factory.database.engine.dispose()

    def run_cli(self, *args, may_fail=False):
        result = CliRunner().invoke(main, [*map(str, args)], catch_exceptions=False)
        assert result.exit_code == 0 or (may_fail and result.exit_code == 1), result.output
        return result

    def query(self, statement):
        with closing(sqlite3.connect(self.data_dir / DATABASE_FILE_NAME)) as connection:
            return connection.execute(statement).fetchall()

    def save_settings(self):
        lists = {"journal": {"exclude_conversations": self.entries}, "facts": {"groups": self.groups}}
        (self.data_dir / "config.yaml").write_text(json.dumps(lists | {"owner_names": ["Me"]}))

    def set_entries(self, entries):
        self.entries, self.excluded_before_restore = entries, set()
        self.save_settings()

    def save_export(self, key):
        export = self.exports[key]
        self.files[export.write_file(self.root, self.labels)] = (
            key,
            {text for *_, text in export.iter_messages()},
        )

    def delete_export(self, key):
        for path in [path for path, (file_key, _) in self.files.items() if file_key == key]:
            del self.files[path]
            path.unlink()

    def list_exported_keys(self):
        return {key for key, _ in self.files.values()}

    def list_bodies(self):
        return {body for (body,) in self.query("SELECT body FROM messages")}

    def get_conversation_ids(self):
        """Return the conversation ID by chat key."""
        return {
            parse_tag(body)[0]: id_ for id_, body in self.query("SELECT conversation_id, body FROM messages")
        }

    def get_people_by_contact(self):
        """Return, by contact ID, the people whose messages the program attributes to it."""
        people = {}
        for contact_id, body in self.query("""
            SELECT contact_id, body FROM messages m JOIN identities i ON i.id = identity_id
            JOIN participants p ON p.conversation_id = m.conversation_id AND label = sender WHERE NOT shared
        """):
            people.setdefault(contact_id, set()).add(parse_tag(body)[1])
        return people

    def select_contact(self, index):
        ids = sorted(self.get_people_by_contact())
        return ids[index % len(ids)]

    def list_corrections(self):
        rows = self.query("""
            SELECT fact, identity_id, dismissed, confirmed, own, text IS NOT NULL
            FROM fact_decisions JOIN contact_facts ON id = fact_id
        """)
        return {
            (text, id_, flag) for text, id_, *flags in rows for flag, is_set in enumerate(flags) if is_set
        }

    def dump_contacts(self):
        with self.uow_factory.begin_read() as uow:
            contacts = uow.contacts.list_contacts(id_ for (id_,) in self.query("SELECT id FROM contacts"))
            facts = get_facts_by_contact(uow, contacts)
            return {
                c.id: (
                    (c.display_name, c.named_by_user, c.id in uow.exclusions.contacts),
                    [conversation.id for conversation in c.conversations],
                    sorted(
                        (f.id, f.text, f.category, f.status, f.citations, f.overrides) for f in facts[c.id]
                    ),
                )
                for c in contacts
            }

    def is_direct(self, key):
        is_group = any(CHATS[part][1] for part in self.expected.joined.get(key, key))
        return self.expected.marks.get(key, "group" if is_group else "direct") == "direct"

    def list_excluded_people(self):
        named = {
            person for person, names in self.expected.names.items() if not names.isdisjoint(self.entries)
        }
        merged = (people for people in self.get_people_by_contact().values() if people & named)
        return named.union(self.excluded_before_restore, *merged)

    def may_be_erased(self, body):
        """Return whether a forgotten person wrote `body`, or it is in a direct chat that has their app and label."""
        key, writer = parse_tag(body)
        app, title, writers = CHATS[key]
        same_name_peers = {
            w[0] for a, _, w in CHATS.values() if a == app and LABELS[w[0]] == LABELS[writers[0]]
        }
        peers = set() if title else {writers[0]} if app == "Chatter" else same_name_peers
        return not self.forgotten_people.isdisjoint({writer, *peers})

    def expect_bodies(self, bodies):
        """Expect `bodies` to be stored, except those that may be a forgotten person's and are not."""
        stored = self.list_bodies()
        self.expected.bodies = {body for body in bodies if body in stored or not self.may_be_erased(body)}
        rows = self.expected.rows_by_body
        self.expected.rows_by_body = {body: rows[body] for body in rows.keys() & self.expected.bodies}

    def drop_former_labels(self):
        """A member without stored messages may have been deleted, and with them their former labels."""
        present = set().union(*self.get_people_by_contact().values())
        for person in RELABELLED_CHATS.keys() - present:
            self.expected.names[person] = {self.labels[person]}

    def split_conversation(self, conversation_id):
        """Split, after which a nickname may belong to either side unless it is excluded."""
        self.run_cli("contacts", "split", conversation_id, may_fail=True)
        for person, names in self.expected.names.items():
            names -= set(NICKNAMES) - {LABELS[person], *self.entries}

    def assert_allowed(self, text):
        excluded = self.list_excluded_people()
        chosen_keys = set().union(*(self.keys_by_group_entry[entry] for entry in self.groups))
        for key, writer, _ in set(TAG.findall(text)):
            is_ambiguous = key == "h" and LABELS.get(writer) == "Sam"
            # If the user marks that chat as direct, nothing distinguishes its two Sams.
            assert writer not in excluded or (is_ambiguous and self.is_direct(key))
            assert CHATS[key][1] not in self.entries
            if not self.is_direct(key):
                assert key in chosen_keys
                assert self.expected.marks.get(key) != "self"
                assert not is_ambiguous

    @initialize(missing=st.sets(chat_keys, max_size=5), has_groups=st.booleans())
    def start_history(self, missing, has_groups):
        for key in sorted(CHATS.keys() - missing):
            self.save_export(key)
        self.run_import(prune=False)
        if has_groups:
            self.choose_groups(set("cghil"))
        self.run_facts(reset=False)
        self.create_backup()

    @register_step(prune=st.booleans())
    def run_import(self, prune):
        self.run_cli("import", self.root, *["--prune"] * prune)
        self.imported_keys |= self.list_exported_keys()
        kept = self.expected.bodies
        if prune:  # it may keep the other part of a joined chat
            kept = {body for body in kept & self.list_bodies() if parse_tag(body)[0] in self.expected.joined}
        self.expect_bodies(kept.union(*(bodies for _, bodies in self.files.values())))
        self.drop_former_labels()

    @register_step(weight=2, key=chat_keys, dropped_count=st.integers(0, 2), prune=st.booleans())
    def export_again(self, key, dropped_count, prune):
        self.exports[key].first += dropped_count
        self.exports[key].end += 4
        self.save_export(key)
        self.run_import(prune)

    @register_step(key=st.sampled_from("abdg"), keep_old=st.booleans())
    def rename_export(self, key, keep_old):
        if key not in self.list_exported_keys() & self.get_conversation_ids().keys():
            return
        if not keep_old:
            self.delete_export(key)
        self.exports[key].is_renamed = True
        self.save_export(key)
        self.run_import(prune=False)

    @register_step(
        weight=2,
        person=st.sampled_from(sorted(RELABELLED_CHATS)),
        as_number=st.booleans(),
        exclude=st.booleans(),
    )
    def relabel_member(self, person, as_number, exclude):
        key = RELABELLED_CHATS[person]
        if key not in self.get_conversation_ids() or key in self.expected.joined:
            return
        if exclude and any(person in people for people in self.get_people_by_contact().values()):
            self.set_entries([min(self.expected.names[person])])
        end = self.exports[key].end
        self.labels[person] = (
            f"+1202555{len(person) + ord(person[0]) % 90}{end:02}"
            if as_number
            else f"{LABELS[person]}Ex{end}"
        )
        self.export_again(key, dropped_count=0, prune=False)
        self.expected.names[person].add(self.labels[person])
        self.run_facts(reset=False)

    @register_step(key=chat_keys)
    def lose_export(self, key):
        if len(self.list_exported_keys() - {key}) > 4:
            self.delete_export(key)
            self.exports[key].is_renamed = False
            self.run_import(prune=True)

    @register_step(pair=st.sampled_from(["jk", "kj"]))
    def replace_export_with_namesake(self, pair):
        self.lose_export(pair[0])
        self.export_again(pair[1], dropped_count=0, prune=False)

    @register_step(index=indexes, name=st.sampled_from(NICKNAMES), exclude=st.booleans())
    def rename_contact(self, index, name, exclude):
        contact_id = self.select_contact(index)
        self.run_cli("contacts", "rename", contact_id, name)
        for person in self.get_people_by_contact()[contact_id]:
            self.expected.names[person].add(name)
        if exclude:
            self.set_entries([name])

    @register_step(weight=2, a=indexes, b=indexes, undo=st.booleans())
    def merge_contacts(self, a, b, undo):
        keep, other = self.select_contact(a), self.select_contact(b)
        if keep == other:
            return
        before = self.dump_contacts()
        self.run_cli("contacts", "merge", keep, other)
        if undo and (rows := self.query(f"SELECT id FROM conversations WHERE identity_id = {other}")):
            self.split_conversation(rows[0][0])
            assert self.dump_contacts() == before

    @register_step(key=chat_keys)
    def split_contact(self, key):
        if conversation_id := self.get_conversation_ids().get(key):
            self.split_conversation(conversation_id)

    @register_step(key=chat_keys, kind=st.sampled_from(["direct", "group", "self"]))
    def mark_conversation(self, key, kind):
        if conversation_id := self.get_conversation_ids().get(key):
            self.run_cli("conversations", "mark", conversation_id, kind, "--yes")
            self.expected.marks |= dict.fromkeys(self.expected.joined.get(key, key), kind)

    @register_step(pair=st.sampled_from(["ab", "ba", "de", "jk", "kj", "ac", "ca"]))
    def join_conversations(self, pair):
        ids, expected = self.get_conversation_ids(), self.expected
        if not all(key in ids and key not in expected.joined and key not in expected.marks for key in pair):
            return
        if "c" in pair:  # a mark must not make the group direct
            self.run_cli("conversations", "mark", ids["a"], "direct")
        self.run_cli("conversations", "join", *(ids[key] for key in pair))
        expected.joined |= dict.fromkeys(pair, pair)
        for keys in self.keys_by_group_entry.values():
            keys.update(pair if keys.intersection(pair) else ())
        expected.rows_by_body = {
            b: row for b, row in expected.rows_by_body.items() if parse_tag(b)[0] not in pair
        }
        assert {row[::2] for row in self.list_corrections()} == {row[::2] for row in expected.corrections}
        expected.corrections = self.list_corrections()  # the two identities are now one
        self.run_facts(reset=False)

    @register_step(weight=2, selection=st.lists(indexes, max_size=2))
    def exclude_names(self, selection):
        present = set().union(*self.get_people_by_contact().values())
        titles = {CHATS[key][1] for key in self.get_conversation_ids()} - {None}
        names = sorted(titles.union(*(self.expected.names[person] for person in present)))
        self.set_entries([names[index % len(names)] for index in selection])

    @register_step(keys=st.sets(chat_keys, min_size=3))
    def choose_groups(self, keys):
        keys = sorted(key for key in keys & self.get_conversation_ids().keys() if not self.is_direct(key))
        self.groups = [Export(key).name for key in keys]
        for entry in self.groups:
            matching = {
                key for key in self.imported_keys if Export(key).name.rstrip("!") == entry.rstrip("!")
            }
            parts = {part for key in matching for part in self.expected.joined.get(key, key)}
            self.keys_by_group_entry.setdefault(entry, parts)
        self.save_settings()

    @register_step(index=indexes)
    def forget_contact(self, index):
        contact_id, people_by_contact = self.select_contact(index), self.get_people_by_contact()
        people = people_by_contact[contact_id]
        keys = {key for key, (_, _, writers) in CHATS.items() if people.intersection(writers)}
        if len(people_by_contact) < 6 or keys & {*self.expected.marks, *self.expected.joined}:
            return
        self.run_cli("contacts", "forget", contact_id, "--yes")
        self.forgotten_people |= people
        assert contact_id not in self.get_people_by_contact()
        stored_tags = set(map(parse_tag, self.list_bodies()))
        self.erased_tags |= set(map(parse_tag, self.expected.bodies)) - stored_tags
        self.expect_bodies(self.expected.bodies)
        self.drop_deleted_corrections()

    def drop_deleted_corrections(self):
        identity_ids = {id_ for (id_,) in self.query("SELECT id FROM identities")}
        self.expected.corrections = {
            (text, identity_id, flag)
            for text, identity_id, flag in self.expected.corrections
            if identity_id in identity_ids
        }

    @register_step()
    def create_backup(self):
        self.run_cli("backup", self.root.with_name("backup"), "--force")
        self.expected_in_backup = deepcopy(self.expected)

    @register_step(import_again=st.booleans())
    def restore_backup(self, import_again):
        present = set().union(*self.get_people_by_contact().values())
        self.excluded_before_restore = self.list_excluded_people() & present
        restrictive_marks = {key: kind for key, kind in self.expected.marks.items() if kind != "direct"}
        self.run_cli("restore", self.root.with_name("backup"), "--yes")
        self.save_settings()  # the restore has added the backup's exclude list
        self.expected = deepcopy(self.expected_in_backup)
        self.expected.marks |= restrictive_marks
        self.expect_bodies(self.expected.bodies)
        self.drop_deleted_corrections()
        self.drop_former_labels()
        if import_again:
            self.run_import(prune=False)
        self.run_facts(reset=False)

    @register_step(index=indexes, action=st.sampled_from(["dismiss", "confirm", "edit"]))
    def correct_fact(self, index, action):
        if ids := [fact_id for _, _, facts in self.dump_contacts().values() for fact_id, *_ in facts]:
            before = self.list_corrections()
            self.run_cli(
                "fact", action, ids[index % len(ids)], *["--text", f"Text {index}"] * (action == "edit")
            )
            self.expected.corrections |= self.list_corrections() - before

    @register_step(index=indexes)
    def add_fact(self, index):
        self.run_cli("fact", "add", self.select_contact(index), f"Met me on day {index % 3}", may_fail=True)
        self.expected.corrections |= {row for row in self.list_corrections() if row[0].startswith("Met me")}

    @register_step(reset=st.booleans())
    def run_facts(self, reset):
        self.model.calls.clear()
        result = self.run_cli("facts", *["--reset"] * reset, may_fail=True)
        if result.exit_code:
            assert "matches no" in result.output
            assert not self.model.calls
            return
        self.assert_allowed(json.dumps([call.body for call in self.model.calls]))
        self.model.calls.clear()
        self.run_cli("facts")
        assert not self.model.calls

    @rule(step=st.sampled_from(STEPS).flatmap(lambda step: st.tuples(st.just(step[0]), step[1])))
    def run_step(self, step):
        name, arguments = step
        getattr(self, name)(**arguments)

    @invariant()
    def assert_invariants(self):
        self.assert_no_message_is_lost_duplicated_or_moved()
        self.assert_no_identity_is_two_people()
        self.assert_facts_are_allowed_and_belong_to_their_writer()
        assert self.erased_tags.isdisjoint(map(parse_tag, self.list_bodies()))
        assert self.list_corrections() == self.expected.corrections

    def assert_no_message_is_lost_duplicated_or_moved(self):
        expected = self.expected
        rows = self.query("SELECT body, id, hash, conversation_id FROM messages")
        assert Counter(body for body, *_ in rows) == Counter(expected.bodies)
        for body, *row in rows:
            assert expected.rows_by_body.setdefault(body, row) == row
        keys = {(parse_tag(body)[0], conversation_id) for body, _, _, conversation_id in rows}
        for key, conversation_id in keys:  # also after a prune has emptied the conversation
            assert expected.keys_by_conversation.setdefault(conversation_id, key) in expected.joined.get(
                key, key
            )
        pairs = {(expected.joined.get(key, key), conversation_id) for key, conversation_id in keys}
        assert len(pairs) == len(dict(pairs))

    def assert_no_identity_is_two_people(self):
        rows = self.query("""
            SELECT p.identity_id, body FROM messages m
            JOIN participants p ON p.conversation_id = m.conversation_id AND label = sender WHERE NOT shared
        """)
        joined_people = {CHATS[key][2][0]: pair for key, pair in self.expected.joined.items()}
        writers = {(identity_id, parse_tag(body)[1]) for identity_id, body in rows}
        pairs = {(identity_id, joined_people.get(writer, writer)) for identity_id, writer in writers}
        assert len(pairs) == len(dict(pairs))

    def assert_facts_are_allowed_and_belong_to_their_writer(self):
        bodies = dict(self.query("SELECT id, body FROM messages"))
        people_by_contact, cited_texts = self.get_people_by_contact(), []
        for contact_id, (_, _, facts) in self.dump_contacts().items():
            cited = " ".join(bodies.get(c.message_id, "") for *_, citations, _ in facts for c in citations)
            cited_texts.append(cited)
            for key, writer, _ in TAG.findall(cited):
                is_marked_group = any(CHATS[part][1] for part in self.expected.joined.get(key, key))
                assert writer in people_by_contact.get(contact_id, ()) or (
                    is_marked_group and self.is_direct(key)
                )
        self.assert_allowed(" ".join(cited_texts))


def test_any_history_keeps_people_separate_private_and_complete(data_dir, migrated_file, model):
    model.default = extract_facts
    run_state_machine_as_test(
        lambda: History(data_dir, migrated_file, model),
        settings=settings(
            max_examples=int(os.environ.get("HISTORIES", 4)),
            stateful_step_count=20,
            suppress_health_check=list(HealthCheck),
            phases=["generate"],  # shrinking would take minutes, and a sequence is short enough to read
        ),
    )
