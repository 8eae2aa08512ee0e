"""Record the imported paths, and import from them again."""

import os
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgbrowse.errors import NotFoundError, UserError
from msgbrowse.services.importing.run import ImportReport, ProgressCallback, import_exports
from msgbrowse.services.unit_of_work import UnitOfWork, UnitOfWorkFactory
from msgbrowse.sources import Export, ParseOptions
from msgbrowse.sources.registry import get_root_setting_name

type _PathAndSource = tuple[Path, str | None]  # a source of None means every format


@dataclass(frozen=True, slots=True, kw_only=True)
class SyncTarget:
    path: Path
    source: str | None  # None means every format
    options: ParseOptions  # from the command line; without the owner_names setting


@dataclass(frozen=True, slots=True, kw_only=True)
class SyncResult:
    reports: list[ImportReport]  # one for each distinct ParseOptions
    missing_paths: list[Path]


def record_sync_paths(
    uow_factory: UnitOfWorkFactory,
    paths: Sequence[_PathAndSource],
    options: ParseOptions,
    *,
    replace_owners: bool,
) -> None:
    """Add the just imported `paths` to those that `sync` imports, and commit. A path without exports is skipped.

    Each field that is set in `options` replaces the stored value, also for stored paths inside `paths`. With
    `replace_owners`, empty owner names do too, so that a stored name cannot overrule the user's later answer.
    """
    with uow_factory.begin_write() as uow:
        files = sorted(uow.imports.get_imported_files())
        paths = [(path, source) for path, source in paths if _contains_any_file(path.resolve(), files)]
        for path, source in paths:
            uow.imports.sync.add_path(str(_make_absolute(path)), source or "")
        imported = {(path.resolve(), source) for path, source in paths}
        has_changes = options.owner_names or options.date_order or replace_owners
        for row in uow.imports.sync.list_paths() if has_changes else ():
            if not imported.isdisjoint(_list_covering_paths(Path(row.path).resolve(), row.source or None)):
                if options.owner_names or replace_owners:
                    row.owners = [*options.owner_names]
                row.date_order = options.date_order or row.date_order
        uow.commit()


def _contains_any_file(path: Path, sorted_files: Sequence[str]) -> bool:
    """Return whether `path` is one of `sorted_files`, or an ancestor of one."""
    indexes = (bisect_left(sorted_files, prefix) for prefix in (str(path), f"{path}{os.sep}"))
    return any(
        Path(file).is_relative_to(path) for index in indexes for file in sorted_files[index : index + 1]
    )


def list_sync_targets(uow: UnitOfWork) -> list[SyncTarget]:
    """Return the stored paths, followed by the configured export roots that are not among them."""
    targets = [
        SyncTarget(
            path=Path(row.path),
            source=row.source or None,
            options=ParseOptions(owner_names=tuple(row.owners), date_order=row.date_order),
        )
        for row in uow.imports.sync.list_paths()
    ]
    stored = {(target.path, target.source) for target in targets}
    return targets + [
        SyncTarget(path=root, source=source, options=ParseOptions())
        for source, root in uow.settings.export_roots.items()
        if root and stored.isdisjoint([(_make_absolute(root), source), (_make_absolute(root), None)])
    ]


def remove_sync_paths(uow: UnitOfWork, path: Path) -> list[Path]:
    """Stop syncing `path` and the stored paths inside it, commit, and return them. Their messages are kept."""
    target = path.resolve()
    for source, root in uow.settings.export_roots.items():
        if root and root.resolve().is_relative_to(target):
            raise UserError(
                f"{root} is the setting {get_root_setting_name(source)}. Remove that setting first."
            )
    resolved_paths = {row: Path(row.path).resolve() for row in uow.imports.sync.list_paths()}
    removed_rows = [row for row, resolved in resolved_paths.items() if resolved.is_relative_to(target)]
    if not removed_rows:
        for row, resolved in resolved_paths.items():
            if target.is_relative_to(resolved):
                raise UserError(
                    f"{path} is imported as a part of {row.path}. Forget that, or move this out of it."
                )
        raise NotFoundError(f"{path} is not among the paths that `msgbrowse sync --list` shows.")
    for row in removed_rows:
        uow.imports.sync.delete_path(row)
    uow.commit()
    return list(dict.fromkeys(Path(row.path) for row in removed_rows))


def run_sync(uow_factory: UnitOfWorkFactory, progress_callback: ProgressCallback) -> SyncResult:
    """Import every sync target, without pruning. Where targets overlap, the innermost one's options apply."""
    with uow_factory.begin_read() as uow:
        targets, configured_owners = list_sync_targets(uow), uow.settings.owner_names
    if not targets:
        raise UserError("There is nothing to import again. Start with `msgbrowse import PATH`.")
    missing_paths = dict.fromkeys(target.path for target in targets if not target.path.exists())
    targets = [target for target in targets if target.path not in missing_paths]
    options_by_path = {(target.path.resolve(), target.source): target.options for target in targets}
    reports = []
    for options in dict.fromkeys(target.options for target in targets):
        paths = [(target.path, target.source) for target in targets if target.options == options]
        owner_names = tuple(dict.fromkeys((*configured_owners, *options.owner_names)))
        all_options = ParseOptions(owner_names=owner_names, date_order=options.date_order)
        export_filter = partial(_uses_options, options, options_by_path)
        reports.append(
            import_exports(uow_factory, paths, all_options, False, progress_callback, export_filter)
        )
    return SyncResult(reports=reports, missing_paths=list(missing_paths))


def _uses_options(
    options: ParseOptions, options_by_path: dict[_PathAndSource, ParseOptions], export: Export
) -> bool:
    """Return whether `options` are those of the innermost target that contains `export`."""
    keys = _list_covering_paths(export.path, export.source)
    return next((options_by_path[key] for key in keys if key in options_by_path), options) == options


def _list_covering_paths(path: Path, source: str | None) -> list[_PathAndSource]:
    """Return each (path, source) whose import includes this one, innermost first."""
    return [(ancestor, covering) for ancestor in (path, *path.parents) for covering in (source, None)]


def _make_absolute(path: Path) -> Path:
    """Return an absolute path that keeps symbolic links, so that a link such as `latest` can be repointed."""
    return path.resolve() if ".." in path.parts else path.absolute()
