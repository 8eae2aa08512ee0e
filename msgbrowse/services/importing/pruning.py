"""Delete the messages that an export no longer contains. Only `--prune` uses this module.

A message is deleted only if its file was parsed completely or no longer exists.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from msgbrowse.domain.names import is_same_name
from msgbrowse.errors import UserError
from msgbrowse.repositories.imports import PRUNED_SIGNATURE, ImportedFileRow
from msgbrowse.repositories.messages import StoredMessage
from msgbrowse.services.importing.alignment import align_messages
from msgbrowse.services.importing.history import ConversationMatch, delete_messages, sample_hashes
from msgbrowse.services.unit_of_work import UnitOfWork
from msgbrowse.services.web_import.uploads import is_uploaded_path
from msgbrowse.sources import ParseOptions, find_exports


class Pruner:
    """Records the stored messages that an import matches, then deletes the others."""

    def __init__(
        self, uow: UnitOfWork, options: ParseOptions, files_before: Mapping[str, ImportedFileRow]
    ) -> None:
        self._uow, self._options, self._files_before = uow, options, files_before
        self._last_old_id = uow.messages.get_last_id()
        self._matched_ids: dict[int, set[int]] = {}  # conversation ID -> IDs of its matched messages
        self.incomplete_paths: set[str] = set()  # files in which the parser skipped an entry

    def record_match(self, match: ConversationMatch) -> None:
        matched_ids = self._matched_ids.setdefault(match.conversation_id, set())
        matched_ids.update(match.stored_messages[j].id for j in match.mapping.values())

    def record_join(self, former_id: int, conversation_id: int) -> None:
        self._matched_ids.setdefault(conversation_id, set()).update(self._matched_ids.pop(former_id, ()))

    def prune_messages(
        self, roots: Sequence[tuple[Path, str | None]], parsed_paths: Collection[str]
    ) -> list[tuple[str, int]]:
        """Delete unmatched messages without committing. Return (name, deleted count) for each affected conversation.

        `roots` holds the (path, source) arguments of the import. Facts and cursors are kept: an affected fact
        loses its link, and an affected cursor restarts at the first message.
        """
        uow = self._uow
        files, conversations = uow.imports.get_imported_files(), uow.imports.get_conversation_keys()
        unparsed_paths: dict[int, list[str]] = defaultdict(list)
        retained_ids: set[int] = set()
        uploaded_ids: set[int] = set()  # an upload's chat files are deleted once they are imported
        for path, file in files.items():
            if is_uploaded_path(Path(path)):
                uploaded_ids.update(file.conversation_ids)
            elif path in self.incomplete_paths:
                retained_ids.update(
                    file.conversation_ids, self._files_before.get(path, file).conversation_ids
                )
            elif path not in parsed_paths and not _is_deleted(Path(path)):
                for id_ in file.conversation_ids:
                    unparsed_paths[id_].append(path)
        missing_ids = (
            set(self._iter_missing_conversations(roots, parsed_paths, files))
            - self._matched_ids.keys()
            - unparsed_paths.keys()
            - uploaded_ids
        )
        joined = {part.conversation_id for part in uow.conversations.joins.list_joined_parts()}
        removed = {}
        for id_ in sorted(((missing_ids | self._matched_ids.keys()) - retained_ids) & conversations.keys()):
            stored = uow.messages.list_messages(id_)
            present = self._matched_ids.get(id_, set()) | {m.id for m in stored if m.id > self._last_old_id}
            absent = {m.id for m in stored} - present
            # A file covers only its own time range of a joined or uploaded conversation.
            if absent and present and (id_ in joined or id_ in uploaded_ids):
                timestamps = [m.ts for m in stored if m.id in present]
                first, last = min(timestamps), max(timestamps)
                absent &= {m.id for m in stored if first <= m.ts <= last}
            for path in unparsed_paths[id_] if absent else ():
                absent -= self._find_ids_in_other_file(path, conversations[id_].source, stored, present)
            if absent:
                if len(absent) == len(stored):
                    [conversation] = uow.conversations.list_conversations([id_])
                    conversation.pruned_hashes = sample_hashes(stored)
                delete_messages(uow, id_, stored, absent)
                removed[id_] = len(absent)
        # Another file may still contain these messages, so reset its signature to have the next import parse it.
        uow.imports.upsert_imported_files(
            {
                path: ImportedFileRow(
                    signature=PRUNED_SIGNATURE if _is_deleted(Path(path)) else "",
                    conversation_ids=file.conversation_ids,
                )
                for path, file in files.items()
                if path not in parsed_paths and not removed.keys().isdisjoint(file.conversation_ids)
            }
        )
        if removed:
            self._delete_orphans(removed)
        return [(conversations[id_].name, count) for id_, count in removed.items()]

    def _iter_missing_conversations(
        self,
        roots: Sequence[tuple[Path, str | None]],
        parsed_paths: Collection[str],
        files: Mapping[str, ImportedFileRow],
    ) -> Iterator[int]:
        """Yield the IDs of conversations that came from a file under `roots` that was parsed or is missing."""
        conversations = self._uow.imports.get_conversation_keys()
        sources_by_root: dict[Path, set[str | None]] = defaultdict(set)
        for root, source in roots:
            sources_by_root[root].add(source)
        for name, before in self._files_before.items():
            path = Path(name)
            sources = {
                source for ancestor in (path, *path.parents) for source in sources_by_root.get(ancestor, ())
            }
            if not sources or not (name in parsed_paths or _is_deleted(path)):
                continue
            current_ids = set(files.get(name, before).conversation_ids) & conversations.keys()
            new_names = [conversations[id_].name for id_ in current_ids.difference(before.conversation_ids)]
            for id_ in before.conversation_ids:
                if id_ not in conversations or not sources & {None, conversations[id_].source}:
                    continue
                # A same-name conversation that overwrote this one's file is no evidence that this one was deleted.
                if not any(is_same_name(conversations[id_].name, new_name) for new_name in new_names):
                    yield id_

    def _find_ids_in_other_file(
        self, path: str, source: str, stored: Sequence[StoredMessage], present: set[int]
    ) -> set[int]:
        """Return the IDs of stored messages that the file `path`, outside this import, contains.

        A conversation in that file is ignored if it overlaps `present`: it is another export of what was just
        parsed.
        """
        part: set[int] = set()
        try:
            for export in find_exports(Path(path), source):
                for parsed in export.parse_conversations(self._options):
                    contained_ids = {stored[j].id for j in align_messages(stored, parsed.messages).values()}
                    if contained_ids.isdisjoint(present):
                        part |= contained_ids
        except UserError:
            return {message.id for message in stored}  # an unreadable file can contain any of them
        return part

    def _delete_orphans(self, conversation_ids: Collection[int]) -> None:
        """Delete the participants, conversations and contacts that lost all their messages.

        Those that a setting or a decision of the user refers to are kept.
        """
        uow, exclusions = self._uow, self._uow.exclusions
        uow.imports.refresh_participants(conversation_ids, retained_contact_ids=exclusions.private_contacts)
        uow.imports.delete_empty_conversations(
            set(conversation_ids).difference(exclusions.private_conversations, exclusions.groups)
        )
        uow.contacts.delete_unused_contacts()


def _is_deleted(path: Path) -> bool:
    """Return whether `path` was deleted, as opposed to unreadable, inside a zip, or on an unmounted drive."""
    for ancestor in (path, *path.parents):
        try:
            ancestor.lstat()
        except FileNotFoundError, NotADirectoryError:
            continue
        except OSError:
            return False
        return ancestor != path and ancestor.is_dir()
    return False
