"""Remove forgotten people from parsed exports, without removing other people who have the same name."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from msgbrowse.domain import forgotten as markers
from msgbrowse.domain.names import is_handle, make_app_key, make_match_key, make_sender_key
from msgbrowse.domain.records import ConversationKind, ParsedConversation, ParsedMessage
from msgbrowse.services.contacts.redaction import redact_messages
from msgbrowse.services.unit_of_work import UnitOfWork

_MIN_MATCHING_MESSAGES = 3  # fewer can be a greeting that two people sent in the same minute
_HANDLE = re.compile(r"\+?\d{7,}|[\w.+-]+@[\w-]+(?:\.[\w-]+)+")
_LIST_SEPARATOR = re.compile(r"(, | & )")
# The sources whose labels come from the phone's address book, so that a new label applies to every conversation.
ADDRESS_BOOK_SOURCES = ("whatsapp", "imessage", "signal")
_UNFORGET_HINT = "`msgbrowse contacts unforget NAME` lifts that."


class ErasureFilter:
    """Filters parsed data. Only the constructor queries the database, so a parser thread may use an instance.

    An `app` parameter is a value of `Conversation.app`.
    """

    def __init__(self, uow: UnitOfWork) -> None:
        self.forgotten = uow.contacts.forgetting.load_index()
        # Files whose conversations are all named after forgotten people. Such a path is not stored.
        self.unrecorded_paths: set[Path] = set()
        # By file: the number of messages omitted from other people's conversations.
        self.omitted_counts: dict[Path, int] = {}
        # By record ID: markers for the new labels that aligned history has revealed.
        self.learned_markers: dict[int, set[str]] = defaultdict(set)
        self._present: set[tuple[str, str]] = set()  # (app, label or app ID) of every stored person
        self._present_names: set[str] = set()
        # labels by (app, conversation name)
        self._members: dict[tuple[str, str], set[str]] = defaultdict(set)
        if self.forgotten:
            senders = [(row.app, row.name) for row in uow.contacts.participants.list_peer_names()]
            conversations = {c.id: c for c in uow.contacts.forgetting.list_conversations()}
            for link in uow.contacts.participants.list_links():
                senders += [(link.app, link.label), (link.app, link.app_id or link.label)]
                self._members[link.app, conversations[link.conversation_id].name].add(link.label)
            senders += [(c.app, c.native_id) for c in conversations.values() if c.native_id]
            self._present = {(app, make_sender_key(name)) for app, name in senders}
            self._present_names = {row.key for row in uow.contacts.list_names()}

    def filter_export(
        self,
        path: Path,
        source: str,
        conversations: Iterator[ParsedConversation],
        warn: Callable[[str], None],
    ) -> Iterator[ParsedConversation]:
        """Yield the `conversations` of the file `path` without forgotten people, and `warn` of each omitted one.

        When exhausted, it has updated `omitted_counts` and `unrecorded_paths`.
        """
        unchanged_names = []
        omitted_count = 0
        for parsed in conversations:
            filtered = self.filter_conversation(make_app_key(source, parsed.app), parsed)
            unchanged_names.append(filtered is not None and filtered.name == parsed.name)
            if filtered is None:
                warn(f"{path}: left out a chat with somebody you forgot. {_UNFORGET_HINT}")
                continue
            omitted_count += len(parsed.messages) - len(filtered.messages)
            yield filtered
        self.omitted_counts[path] = omitted_count
        if unchanged_names and not any(unchanged_names):
            self.unrecorded_paths.add(path)

    def list_warnings(self) -> list[str]:
        """Return one line for each file from which `filter_export` omitted messages."""
        return [
            f"{path}: left out {count:,} message{'s' * (count > 1)} of somebody you forgot. {_UNFORGET_HINT}"
            for path, count in self.omitted_counts.items()
            if count
        ]

    def filter_conversation(self, app: str, parsed: ParsedConversation) -> ParsedConversation | None:
        """Return `parsed` without forgotten people's data, or None if it is a forgotten person's conversation."""
        if not self.forgotten:
            return parsed
        if self.find_peer_records(app, parsed):
            return None
        is_group = parsed.kind == ConversationKind.GROUP
        name = self.redact_member_list(app, parsed.name) if is_group else parsed.name
        records_by_label = self.find_sender_records(app, name, parsed)
        self._learn_possible_labels(app, name, parsed, records_by_label)
        senders = {message.sender for message in parsed.messages}
        # The peer is not forgotten, even if a forgotten person had the same name.
        peer_names = parsed.get_peer_names() if parsed.kind == ConversationKind.DIRECT else set()

        @cache
        def is_forgotten(label: str) -> bool:
            if label in peer_names:
                return False
            return label in records_by_label if label in senders else self.is_forgotten_name(app, label, name)

        messages = list(
            filter(None, redact_messages(parsed.messages, is_forgotten, self._has_forgotten_quote))
        )
        if parsed.messages and not messages:
            return None
        parsed = replace(
            parsed, messages=messages, aliases=[a for a in parsed.aliases if not is_forgotten(a)]
        )
        if not is_group:
            return parsed
        return replace(
            parsed,
            name=name,
            native_id=parsed.native_id and self.redact_member_list(app, parsed.native_id),
            joined_ids=[self.redact_member_list(app, id_) for id_ in parsed.joined_ids],
            aliases=[self.redact_member_list(app, alias) for alias in parsed.aliases],
        )

    def find_peer_records(self, app: str, parsed: ParsedConversation) -> set[int]:
        """Return the IDs of the records of the forgotten people whose direct conversation `parsed` is."""
        forgotten = self.forgotten
        if parsed.kind in (ConversationKind.SELF, ConversationKind.MIXED):
            return set()
        if parsed.native_id and (ids := forgotten.find_in_app(markers.make_id_marker, app, parsed.native_id)):
            return ids
        named_ids = forgotten.find_in_app(markers.make_label_marker, app, parsed.name)
        if parsed.kind != ConversationKind.GROUP:
            names = parsed.get_peer_names() if parsed.kind == ConversationKind.DIRECT else {parsed.name}
            app_ids = [id_ for name in names for id_ in parsed.sender_ids.get(name, ())]
            if ids := self._find_records(app, names, app_ids):
                return ids
        elif not named_ids and len({m.sender for m in parsed.messages if m.body and not m.is_owner}) > 1:
            # a group is theirs only if the user had marked it as direct, or a rename made it look like one
            return set()
        message_markers = {
            markers.make_message_marker(m) for m in parsed.messages if m.body and not m.is_owner
        }
        counts = Counter(id_ for marker in message_markers for id_ in forgotten.find_by_marker(marker))
        ids = {id_ for id_, count in counts.items() if id_ in named_ids or count >= _MIN_MATCHING_MESSAGES}
        for label in parsed.get_peer_names() if ids and parsed.kind == ConversationKind.DIRECT else ():
            self._learn_label(app, label, ids)
        return ids

    def find_sender_records(self, app: str, group: str, parsed: ParsedConversation) -> dict[str, set[int]]:
        """Map each forgotten sender's label in `parsed` to their record IDs. `group` is the redacted name.

        A new label that only the history reveals is added to `learned_markers`.
        """
        labels = {message.sender for message in parsed.messages if message.sender and not message.is_owner}
        records = {
            label: ids
            for label in labels
            if (ids := self._find_member_records(app, group, label, parsed.sender_ids.get(label, ())))
        }
        unidentified = {
            label for label in labels - records.keys() if len(parsed.sender_ids.get(label, ())) < 2
        }
        if parsed.kind in (ConversationKind.DIRECT, ConversationKind.SELF):
            return records
        for label, ids in self._find_by_history(app, parsed.messages, unidentified).items():
            records[label] = ids
            self._learn_label(app, label, ids)
            for id_ in ids:
                self.learned_markers[id_].add(markers.make_membership_marker(app, group, label))
        return records

    def store_learned_markers(self, uow: UnitOfWork) -> None:
        """Add `learned_markers` to the stored records, without committing, and apply them from now on."""
        for record_id, learned in self.learned_markers.items():
            uow.contacts.forgetting.add_markers(record_id, learned)
        self.forgotten = uow.contacts.forgetting.load_index()
        self.learned_markers.clear()

    def _learn_label(self, app: str, label: str, record_ids: Collection[int]) -> None:
        """Record that aligned history shows the forgotten people `record_ids` under `label`."""
        if is_handle(label):
            learned = markers.make_handle_markers(label)
        elif app in ADDRESS_BOOK_SOURCES and markers.make_full_name_markers(label):
            learned = [markers.make_label_marker(app, label)]
        else:  # a single word, or a placeholder such as "Facebook user"
            learned = [markers.make_possible_label_marker(app, label)]
        for id_ in record_ids:
            self.learned_markers[id_].update(learned)

    def _learn_possible_labels(
        self, app: str, group: str, parsed: ParsedConversation, records_by_label: Mapping[str, set[int]]
    ) -> None:
        """Record each new sender of a stored group as a possible label of its forgotten members who are absent."""
        former_ids = self.forgotten.find_by_marker(markers.make_former_group_marker(app, group))
        if not (absent_ids := former_ids.difference(*records_by_label.values())):
            return
        labels = {message.sender for message in parsed.messages if message.sender and not message.is_owner}
        if labels.isdisjoint(stored_labels := self._members[app, group]):
            return  # another group of the same name
        for label in labels - stored_labels - records_by_label.keys():
            # The app's own ID decides. An ID that a parser made up contains the label.
            if all(label in app_id and not is_handle(app_id) for app_id in parsed.sender_ids.get(label, ())):
                for id_ in absent_ids:
                    self.learned_markers[id_].add(markers.make_possible_label_marker(app, label))

    def is_forgotten_name(self, app: str, name: str, group: str) -> bool:
        """Return whether `name`, from a reaction, reply or notice in the group `group`, is a forgotten person's."""
        membership_ids = self.forgotten.find_in_app(markers.make_membership_marker, app, group, name)
        return bool(membership_ids or self._find_records(app, [name], ()))

    def redact_member_list(self, app: str, text: str) -> str:
        """Replace forgotten people with a placeholder in `text`, the member list that names an untitled group."""

        def replace_name(part: str) -> str:
            record_ids = part and self._find_records(app, [part], ())
            return f"Forgotten {min(record_ids)}" if record_ids else part

        if len(parts := _LIST_SEPARATOR.split(text)) > 1:
            text = "".join(map(replace_name, parts))
        return _HANDLE.sub(lambda handle: replace_name(handle[0]), text)

    def is_card_allowed(self, name: str, handles: Sequence[str]) -> bool:
        """Return whether a card may be stored. A relative's card that shares a landline, or a same-name card, may."""
        if not self.forgotten:
            return True
        by_handle = {id_ for handle in handles for id_ in self.forgotten.find_by_handle(handle)}
        by_name = self.forgotten.find_by_name(name)
        if by_name & by_handle:
            return False
        other_handles = [handle for handle in handles if not self.forgotten.find_by_handle(handle)]
        if not self._present_names.isdisjoint(map(make_match_key, (name, *other_handles))):
            return True
        if handles:
            by_name -= self.forgotten.find_by_marker(markers.HAS_HANDLE_MARKER)
        return not (by_name or by_handle)

    def _find_member_records(self, app: str, group: str, label: str, app_ids: Collection[str]) -> set[int]:
        """Return the records that match a group's sender. A one-word label counts only in their former groups."""
        if len(app_ids) > 1:  # several people, whose messages cannot be distinguished
            records = [self._find_records(app, [], [id_]) for id_ in app_ids]
            return set().union(*records) if all(records) else set()
        membership_ids = self.forgotten.find_in_app(markers.make_membership_marker, app, group, label)
        if app_ids:
            membership_ids -= self.forgotten.find_in_app(markers.make_has_id_marker, app)
        is_distinctive = is_handle(label) or markers.make_full_name_markers(label)
        return membership_ids or self._find_records(app, [label] if is_distinctive else [], app_ids)

    def _find_by_history(
        self, app: str, messages: Sequence[ParsedMessage], labels: Collection[str]
    ) -> Mapping[str, set[int]]:
        """Return the record IDs for each of `labels` that now appears on a forgotten member's deleted messages."""
        if not self.forgotten.find_by_marker(markers.make_has_context_marker(app)):
            return {}
        counts = Counter(
            (message.sender, id_)
            for previous, message in markers.iter_message_pairs(messages)
            if message.sender in labels
            for id_ in self.forgotten.find_by_context(previous, message)
        )
        records: dict[str, set[int]] = defaultdict(set)
        for (label, id_), count in counts.items():
            if label and (
                count >= _MIN_MATCHING_MESSAGES or (app, make_sender_key(label)) not in self._present
            ):
                records[label].add(id_)
        return records

    def _find_records(self, app: str, names: Collection[str], app_ids: Collection[str]) -> set[int]:
        """Return the records that match one person's `names` and `app_ids`. An ID or a handle overrides a name."""
        forgotten = self.forgotten
        handles = [identifier for identifier in (*names, *app_ids) if is_handle(identifier)]
        if any((app, make_sender_key(identifier)) in self._present for identifier in (*app_ids, *handles)):
            return set()
        record_ids: set[int] = set().union(
            *(forgotten.find_in_app(markers.make_id_marker, app, id_) for id_ in app_ids),
            *map(forgotten.find_by_handle, handles),
        )
        if record_ids:
            return record_ids
        if not app_ids and any((app, make_sender_key(name)) in self._present for name in names):
            return set()
        for name in names:
            record_ids |= forgotten.find_in_app(markers.make_label_marker, app, name)
            if make_match_key(name) not in self._present_names:
                record_ids |= forgotten.find_by_marker(*markers.make_full_name_markers(name))
        if record_ids and app_ids:
            record_ids -= forgotten.find_in_app(markers.make_has_id_marker, app)
        if record_ids and handles:
            record_ids -= forgotten.find_by_marker(markers.HAS_HANDLE_MARKER)
        return record_ids

    def _has_forgotten_quote(self, message: ParsedMessage) -> bool:
        return bool(self.forgotten.find_by_marker(markers.make_quote_marker(message)))
