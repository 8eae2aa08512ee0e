"""Entry bindings and remembered exclusions."""

from collections.abc import Iterable
from hashlib import sha256

from sqlalchemy import delete, insert, select

from msgbrowse.domain.choices import Binding, BindingEffect
from msgbrowse.models import EntryBinding, RememberedExclusion
from msgbrowse.repositories.base import Repository, select_values

_REMEMBERED = select(RememberedExclusion.layer, RememberedExclusion.entry)


class ChoiceRepository(Repository):
    def list_bindings(self, entries: Iterable[str]) -> list[Binding]:
        """Return the stored bindings of `entries`, the texts in the exclude list or facts.groups, with any effect."""
        entries_by_hash = {_hash_entry(entry): entry for entry in entries}
        row = EntryBinding
        query = select(row.entry_hash, row.effect, row.conversation_id, row.identity_id).order_by(row.id)
        return self.fetch_rows(
            lambda entry_hash, effect, conversation_id, identity_id: Binding(
                entry=entries_by_hash[entry_hash],
                effect=BindingEffect(effect),
                conversation_id=conversation_id,
                identity_id=identity_id,
            ),
            query.where(row.entry_hash.in_(select_values(entries_by_hash))),
        )

    def list_group_rows(self) -> list[EntryBinding]:
        """Return the bindings of all current and former entries of facts.groups."""
        query = select(EntryBinding).where(EntryBinding.effect != BindingEffect.EXCLUDED)
        return list(self.session.scalars(query))

    def replace_group_rows(self, rows: Iterable[EntryBinding]) -> None:
        """Store `rows` instead of the group bindings of the same entries."""
        rows = list(rows)
        is_replaced = EntryBinding.entry_hash.in_(select_values(row.entry_hash for row in rows))
        self.execute_write(
            delete(EntryBinding).where(is_replaced, EntryBinding.effect != BindingEffect.EXCLUDED)
        )
        self.session.add_all(rows)

    def add_bindings(self, bindings: Iterable[Binding]) -> None:
        self.execute_write_many(insert(EntryBinding), [_get_column_values(binding) for binding in bindings])

    def delete_bindings(self, bindings: Iterable[Binding]) -> None:
        for binding in bindings:
            self.execute_write(delete(EntryBinding).filter_by(**_get_column_values(binding)))

    def get_remembered_layers(self) -> dict[str, set[str]]:
        """Return the remembered exclude entries by layer."""
        layers: dict[str, set[str]] = {}
        for layer, entry in self.session.connection().execute(_REMEMBERED):
            layers.setdefault(layer, set()).add(entry)
        return layers

    def replace_layer(self, layer: str, entries: Iterable[str]) -> None:
        """Replace the remembered exclude entries of `layer`, a variable's name or a config file's path."""
        self.execute_write(delete(RememberedExclusion).filter_by(layer=layer))
        rows = [{"layer": layer, "entry": entry} for entry in set(entries)]
        self.execute_write_many(insert(RememberedExclusion), rows)

    def delete_remembered_entry(self, entry: str) -> None:
        """Delete `entry` from every layer."""
        self.execute_write(delete(RememberedExclusion).filter_by(entry=entry))


def _hash_entry(entry: str) -> str:
    return sha256(entry.encode(errors="replace")).hexdigest()


def _get_column_values(binding: Binding) -> dict[str, str | int | None]:
    return {
        "entry_hash": _hash_entry(binding.entry),
        "effect": binding.effect,
        "conversation_id": binding.conversation_id,
        "identity_id": binding.identity_id,
    }
