"""Resolve the entries of the exclude list and of facts.groups to IDs, and store the result.

An exclude entry binds to everything that it ever matches. An entry of facts.groups permits sending, so it binds
once: a group that matches it later waits for the user.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from sqlalchemy.orm import Session
lazy import emoji

from msgbrowse.config import Settings
from msgbrowse.domain.choices import Binding, BindingEffect
from msgbrowse.domain.names import is_same_name, is_strict_match, make_match_key
from msgbrowse.domain.records import ConversationKind
from msgbrowse.repositories.aggregates import ContactAggregate, ConversationAggregate, MessageAggregate
from msgbrowse.repositories.contacts import ContactName
from msgbrowse.repositories.conversations import ConversationNameRow

GROUP_KINDS = (ConversationKind.GROUP, ConversationKind.UNSURE)  # what facts.groups can choose


class ChoiceStore(Protocol):
    """The part of a `UnitOfWork` from which exclusions are resolved. That class depends on this module."""

    @property
    def session(self) -> Session: ...

    @property
    def settings(self) -> Settings: ...

    @property
    def contacts(self) -> ContactAggregate: ...

    @property
    def conversations(self) -> ConversationAggregate: ...

    @property
    def messages(self) -> MessageAggregate: ...


@dataclass(frozen=True, slots=True, kw_only=True)
class ResolvedEntries:
    # Each exclude entry in force, with the layers outside the data directory that contain it.
    exclude_entries: dict[str, list[str]]
    stored: list[Binding]
    matched: list[Binding]  # what the current names imply, whether stored or not
    # conversation ID -> the entry that matches it but is bound to other groups
    waiting_groups: dict[int, str]

    def list_bindings(self, effect: BindingEffect) -> list[Binding]:
        return [binding for binding in dict.fromkeys(self.stored + self.matched) if binding.effect == effect]

    def list_unstored(self) -> list[Binding]:
        stored = set(self.stored)
        return [binding for binding in dict.fromkeys(self.matched) if binding not in stored]


def resolve_entries(uow: ChoiceStore) -> ResolvedEntries:
    """Return what the entries of the exclude lists and of facts.groups are bound to, and what they match now.

    Writes nothing. The exclude entries include those that are remembered from other settings layers.
    """
    exclude_entries: dict[str, list[str]] = {e: [] for e in uow.settings.journal.exclude_conversations}
    layers = uow.contacts.choices.get_remembered_layers()
    for layer, entries in (*layers.items(), *uow.settings.layers.exclusions.items()):
        for entry in sorted(entries):
            if layer not in exclude_entries.setdefault(entry, []):
                exclude_entries[entry].append(layer)
    group_entries = uow.settings.facts.groups
    resolved = ResolvedEntries(exclude_entries=exclude_entries, stored=[], matched=[], waiting_groups={})
    if not (exclude_entries or group_entries):
        return resolved
    resolved.stored.extend(
        binding
        for binding in uow.contacts.choices.list_bindings([*exclude_entries, *group_entries])
        if binding.entry in (exclude_entries if binding.effect == BindingEffect.EXCLUDED else group_entries)
    )
    names = uow.conversations.find_names_by_key(expand_spellings([*exclude_entries, *group_entries]))
    resolved.matched.extend(
        Binding(entry=entry, effect=BindingEffect.EXCLUDED, conversation_id=row.conversation_id)
        for entry, row in match_names(exclude_entries, names)
    )
    resolved.matched.extend(
        Binding(entry=entry, effect=BindingEffect.EXCLUDED, identity_id=row.identity_id)
        for entry, row in match_names(
            exclude_entries, uow.contacts.find_names_by_key(expand_spellings(exclude_entries))
        )
    )
    for entry in group_entries:
        _resolve_group_entry(entry, [row for row in names if row.kind in GROUP_KINDS], resolved)
    return resolved


def _resolve_group_entry(entry: str, names: Sequence[ConversationNameRow], resolved: ResolvedEntries) -> None:
    """Add what one `entry` of facts.groups matches among `names` to `resolved.matched` or `.waiting_groups`.

    Only the closest names count, because a lenient match would send more.
    """
    spellings = expand_spellings([entry])
    lenient = [row for _, row in match_names([entry], names)]
    candidates = [row for row in lenient if any(is_strict_match(s, row.name) for s in spellings)] or lenient
    bound_ids = {
        binding.conversation_id
        for binding in resolved.stored
        if binding.entry == entry and binding.effect != BindingEffect.EXCLUDED
    }
    if not bound_ids:
        exact = [row for row in candidates if row.name.casefold() in map(str.casefold, spellings)]
        for row in exact or candidates:
            bound_ids.add(row.conversation_id)
            resolved.matched.append(
                Binding(entry=entry, effect=BindingEffect.CHOSEN, conversation_id=row.conversation_id)
            )
    resolved.waiting_groups.update(
        (row.conversation_id, entry) for row in candidates if row.conversation_id not in bound_ids
    )


def store_bindings(uow: ChoiceStore) -> None:
    """Store which conversations and identities the exclude list and facts.groups match now, without committing.

    Call this before and after names change, so that an entry keeps applying to a renamed person.
    """
    uow.contacts.choices.add_bindings(resolve_entries(uow).list_unstored())


def has_unstored_choices(uow: ChoiceStore, layers: Mapping[str, Iterable[str]]) -> bool:
    """Return whether `store_choices` would change the database."""
    remembered = uow.contacts.choices.get_remembered_layers()
    has_changed_layer = any(set(entries) != remembered.get(layer, set()) for layer, entries in layers.items())
    return has_changed_layer or bool(resolve_entries(uow).list_unstored())


def store_choices(uow: ChoiceStore, layers: Mapping[str, Iterable[str]]) -> None:
    """Replace the remembered exclude entries of `layers` and store all new bindings, without committing."""
    for layer, entries in layers.items():
        uow.contacts.choices.replace_layer(layer, entries)
    store_bindings(uow)


def expand_spellings(names: Iterable[str]) -> list[str]:
    """Return each name as typed, and as signal-export writes it, with emoji replaced by their English names."""
    return [s for name in names for s in ((name,) if name.isascii() else (name, emoji.demojize(name)))]


def match_names[Row: (ContactName, ConversationNameRow)](
    queries: Iterable[str], rows: Iterable[Row]
) -> Iterator[tuple[str, Row]]:
    """Yield each (query, row) for which the row's name leniently matches the query."""
    spellings_by_key: dict[str, list[tuple[str, str]]] = {}
    for query in queries:
        for spelling in expand_spellings([query]):
            spellings_by_key.setdefault(make_match_key(spelling), []).append((query, spelling))
    for row in rows:
        for query, spelling in spellings_by_key.get(make_match_key(row.name), []):
            if is_same_name(spelling, row.name):
                yield query, row
