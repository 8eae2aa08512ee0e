"""The `backup` and `restore` commands."""

from pathlib import Path

import click

from msgbrowse.cli.common import (
    AppContext,
    format_examples,
    is_interactive,
    print_sanitized,
    show_migration_progress,
)
from msgbrowse.errors import UserError
lazy from msgbrowse.config.layers import GROUPS_KEY, expand_home
lazy from msgbrowse.domain.text import format_count
lazy from msgbrowse.services.backups import create_backup, restore_backup


@click.command(epilog=format_examples("backup ~/messages.backup", "backup --force /mnt/disk/messages.backup"))
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
@click.pass_obj
def backup(app: AppContext, file: Path, force: bool) -> None:
    """Write the database and the exclude list to one private file.

    It is safe while other commands run. The file contains no API key, password or attachment, and is not encrypted.
    """
    file = expand_home(file)
    create_backup(app.uow_factory, file, force)
    print_sanitized(f"Backed up to {file} ({file.stat().st_size / 1e6:,.1f} MB).")


@click.command(epilog=format_examples("restore ~/messages.backup", "restore old-disk/msgbrowse.sqlite --yes"))
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--yes", is_flag=True, help="Replace the archive in the data directory without asking.")
@click.pass_obj
def restore(app: AppContext, file: Path, yes: bool) -> None:
    """Restore a backup, or a database file, of this or an older version.

    Its exclude list is added to yours, and whoever you excluded or forgot since stays so.
    A database that it replaces is kept in the data directory as a .bak.
    """

    def confirm_replacement(database_path: Path) -> None:
        """Ask before replacing `database_path`, unless --yes was given. Raise if refused or not at a terminal."""
        if yes:
            return
        if not is_interactive():
            raise UserError(
                f"{database_path} already contains an archive. Nothing was changed. "
                "Give --yes to replace it and keep it as a .bak, or choose another --data-dir."
            )
        click.confirm(f"Replace the archive in {database_path}? It is kept as a .bak", abort=True, err=True)

    result = restore_backup(app.load_settings, file, confirm_replacement, show_migration_progress)
    print_sanitized(
        f"Restored {format_count(result.message_count, 'message')} "
        f"in {format_count(result.conversation_count, 'conversation')}."
    )
    if result.replaced_database_path:
        print_sanitized(f"The database that was here is now {result.replaced_database_path}.")
    for key, names in result.added_entries.items():
        print_sanitized(f"Added to {key} in the data directory's config.yaml: {', '.join(names)}.")
    if result.lost_decisions:
        print_sanitized(
            "The replaced database could not be read. If you forgot, merged or marked anybody after this backup, "
            "do that again before `facts`.",
            err=True,
        )
    if not result.had_settings:
        print_sanitized(
            "The file is a bare database, without an exclude list. Check yours before `facts`.", err=True
        )
    if result.skipped_groups:
        print_sanitized(
            f"The backup had more in {GROUPS_KEY}, not added: {', '.join(result.skipped_groups)}.", err=True
        )
    for entry in result.unmatched_entries:
        print_sanitized(
            f'"{entry}" on the exclude list names nobody here. Nothing is sent or exported until it does.',
            err=True,
        )
