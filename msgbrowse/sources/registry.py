"""The importable formats. Commands, settings, help texts and app names are derived from EXPORT_FORMATS."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class ExportFormat:
    """One export format."""

    app: str  # the display name; in lower case it is the conversations' source
    module: str  # relative to this package; defines `match_files(file)` and `parse_export(files, options)`
    description: str  # for the help, and for the error when no export is found
    depth: int = 0  # the number of levels from a file up to the root of one exporter run
    # A regex for the export's attachment directories. They are not searched, as an attachment may itself be an
    # export.
    media_pattern: str = ""
    supports_zip: bool = False  # the parser uses `sources.files`, so it can read its files inside a zip
    groups_files: bool = False  # all files of one exporter run are parsed in one call
    matcher: str = ""  # "module:function", if the matcher is not the module's `match_files`

    @property
    def source(self) -> str:
        return self.app.lower()


_APPLE_MEDIA = "Attachments|StickerCache|Caches|[0-9a-f]{2}"
_TELEGRAM_MEDIA = (
    r"photos|files|stickers|images|contacts|profile_pictures|stories|video_files|(voice|round_video)_messages"
    r"|chats/chat_\d+"
)
_META_MEDIA = "photos|videos|gifs|audio|files"
_WTSEXPORTER_MEDIA = r"result|(WhatsApp/)?Media|AppDomainGroup-[^/]*"

# A file belongs to the first format whose matcher accepts it.
EXPORT_FORMATS = (
    ExportFormat(
        app="Signal",
        module="signal.signal_export",
        description="signal-export's directories with a chat.md or data.json",
        depth=2,
        media_pattern="media",
    ),
    ExportFormat(
        app="Signal",
        module="signal.desktop",
        description="Signal Desktop's main.jsonl",
        media_pattern="files",
        supports_zip=True,
    ),
    ExportFormat(
        app="WhatsApp",
        module="whatsapp.text_export",
        description='the .txt or .zip of WhatsApp\'s "Export chat"',
    ),
    ExportFormat(
        app="iMessage",
        module="imessage.text_export",
        description="imessage-exporter's .txt files",
        depth=1,
        media_pattern="attachments",
    ),
    ExportFormat(
        app="iMessage",
        module="imessage.db",
        description="a chat.db or an unencrypted iPhone backup",
        media_pattern=_APPLE_MEDIA,
    ),
    ExportFormat(
        app="Telegram",
        module="telegram.chats",
        description="Telegram's result.json (JSON, not HTML)",
        media_pattern=_TELEGRAM_MEDIA,
        matcher="result_json:match_telegram",
    ),
    ExportFormat(
        app="WhatsApp",
        module="whatsapp.wtsexporter",
        description="wtsexporter's result.json",
        media_pattern=_WTSEXPORTER_MEDIA,
        matcher="result_json:match_whatsapp",
    ),
    ExportFormat(
        app="Messenger",
        module="meta.download",
        description="Facebook's JSON download",
        depth=3,
        media_pattern=_META_MEDIA,
        supports_zip=True,
        groups_files=True,
    ),
    ExportFormat(
        app="Messenger",
        module="meta.secure",
        description="Messenger's secure storage download",
        depth=1,
        media_pattern="media",
        supports_zip=True,
        groups_files=True,
    ),
    ExportFormat(
        app="Instagram",
        module="meta.download",
        description="Instagram's JSON download",
        depth=3,
        media_pattern=_META_MEDIA,
        supports_zip=True,
        groups_files=True,
        matcher="meta.download:match_instagram",
    ),
    ExportFormat(
        app="SMS", module="sms.backup", description="the XML of SMS Backup & Restore", supports_zip=True
    ),
    ExportFormat(app="JSONL", module="jsonl", description="msgbrowse's own JSON Lines", supports_zip=True),
)

APP_NAMES = {export_format.source: export_format.app for export_format in EXPORT_FORMATS}  # keyed by source


def get_root_setting_name(source: str) -> str:
    """Return the name of the setting that holds the path of `source`'s exports."""
    return "archive_root" if source == "signal" else f"{source}_archive_root"


def describe_expected_files(source: str | None) -> str:
    """Describe the files that can be imported for `source`, or for any source if it is None."""
    return "; or ".join(
        export_format.description
        for export_format in EXPORT_FORMATS
        if source in (None, export_format.source)
    )
