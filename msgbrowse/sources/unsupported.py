"""Detect exports in unsupported formats, so that the user does not assume that their history is complete."""

import re
from dataclasses import dataclass
from pathlib import Path

from msgbrowse.sources.export import CandidateFile

_CONVERT = "which msgbrowse does not read. A script can convert it to the JSON Lines of `jsonl-import`"
_AS_JSON = "and only JSON can be read. Export it again in the JSON format"
_UNZIP = "which is read only when unpacked. Unzip it and import the folder"


@dataclass(frozen=True, slots=True)
class _Signature:
    description: str
    advice: str
    name: str  # a regex for the file name
    head: str = ""  # a regex that the file's first bytes must contain
    required_sibling: str = ""  # the name of a file that must be in the same directory
    supported_sibling: str = ""  # a sibling file with the same messages in a supported format
    depth: int = 0  # the number of levels from the file up to the export's root
    only_zipped: bool = False


# fmt: off
_SIGNATURES = (
    _Signature("a Facebook or Instagram download in HTML", _AS_JSON, r"message_\d+\.html", depth=3,
               supported_sibling="message_1.json"),
    _Signature("an Instagram download in its old layout", "which cannot be read. Download it again",
               r"messages\.json", r'^\s*\[\s*\{\s*"participants"'),
    _Signature("a Telegram export in HTML", _AS_JSON, r"export_results\.html",
               supported_sibling="result.json", depth=1),
    _Signature("a Telegram export in HTML", _AS_JSON, r"messages\d*\.html", "Exported Data|page_wrap",
               supported_sibling="result.json", depth=1),
    _Signature("imessage-exporter's HTML", "and only its text can be read. Export it again with -f txt",
               r"orphaned\.html|\+\d{7,}\.html", supported_sibling="orphaned.txt", depth=1),
    _Signature("wtsexporter's HTML", "and only its JSON can be read. Run it again with -j", r".*\.html",
               r"(?i)<title>Whatsapp - ", supported_sibling="result.json", depth=1),
    _Signature("WhatsApp's own database", "which wtsexporter can turn into a result.json",
               r"msgstore.*\.db(\.crypt\d+)?|ChatStorage\.sqlite", supported_sibling="result.json", depth=1),
    _Signature("an encrypted Signal backup", "which cannot be read. Export your chats from Signal Desktop",
               r"signal-[\d-]+\.backup"),
    _Signature("SMS Backup & Restore's call log", "which holds no messages", r".*\.xml", r"<calls[\s>]"),
    _Signature("an SMS Import / Export backup", _CONVERT, r"messages\.ndjson"),
    _Signature("a Discord data package", _CONVERT, r"messages\.(json|csv)",
               required_sibling="channel.json", depth=2),
    _Signature("a Discord data package", _CONVERT, r"messages\.(json|csv)", r'"Contents"\s*:|ID,Timestamp,Contents',
               depth=2),
    _Signature("a Discord export", _CONVERT, r".*\.(json|csv|txt|html)",
               r'^\s*\{\s*"guild"\s*:|^"?AuthorID"?,"?Author|^=+\s+Guild: |DiscordChatExporter|chatlog__|ggsans'),
    _Signature("a Google Takeout download", _CONVERT, r"archive_browser\.html", depth=1),
    _Signature("a Google Takeout download", _CONVERT, r"takeout-\d{8}T.*\.tgz"),
    _Signature("Google Chat from Google Takeout", _CONVERT, r"messages\.json",
               required_sibling="group_info.json", depth=3),
    _Signature("Google Chat from Google Takeout", _CONVERT, r"messages\.json", r'"creator"\s*:', depth=3),
    _Signature("Hangouts from Google Takeout", _CONVERT, r"Hangouts\.json"),
    _Signature("Google Voice from Google Takeout", _CONVERT, r"(.* - Text|Group Conversation) - \d{4}-.*\.html",
               depth=1),
    _Signature("a mailbox", _CONVERT, r".*\.mbox"),
    _Signature("a Slack export", _CONVERT, r"channels\.json", required_sibling="users.json", depth=1),
    _Signature("a Skype export", _CONVERT, r"messages\.json", r'"exportDate"\s*:'),
    _Signature("an X (Twitter) archive", _CONVERT, r"direct-messages?(-group)?\.js", depth=1),
    _Signature("a Snapchat download", _CONVERT, r"chat_history\.(json|html)", "Snapchat|Saved Chat|\"Media Type\""),
    _Signature("a TikTok download", _CONVERT, r"user_data_tiktok\.json"),
    _Signature("a LinkedIn download", _CONVERT, r"messages\.csv", "CONVERSATION ID"),
    _Signature("a LINE chat", _CONVERT, r".*\.txt", r"^\[LINE\]"),
    _Signature("a KakaoTalk chat", _CONVERT, r"KakaoTalk.*\.(txt|csv)"),
    _Signature("a Viber chat", _CONVERT, r"Viber[ _]Chats.*\.(zip|csv)"),
    _Signature("an Element (Matrix) export", _CONVERT, r".*\.json", r'^\s*\{\s*"room_name"\s*:'),
    _Signature("JSON Lines without the first line", 'which must be such as {"msgbrowse": 1, "app": "Discord"}',
               r".*\.jsonl", r'^(?=.*"chat"\s*:)(?=.*"(time|kind)"\s*:)'),
    _Signature("a zipped signal-export folder", _UNZIP, r"chat\.md", depth=2, only_zipped=True),
    _Signature("a zipped Telegram or wtsexporter export", _UNZIP, r"result\.json", '"messages"|"about"',
               only_zipped=True),
    _Signature("a zipped iMessage export", _UNZIP, r"chat\.db|orphaned\.txt", only_zipped=True),
    _Signature("a zip of WhatsApp chats and more", _UNZIP, r"_chat\.txt|WhatsApp[ -]Chat.*\.(zip|txt)",
               only_zipped=True),
)
# fmt: on
_ANY_NAME = re.compile("|".join(signature.name for signature in _SIGNATURES))


class UnsupportedExports:
    """Collects the unsupported exports among the files that match no format."""

    def __init__(self) -> None:
        self._advice_by_export: dict[tuple[Path, str], str] = {}

    def check_file(self, file: CandidateFile) -> None:
        """Record the export that `file` belongs to, if it matches a signature."""
        for signature in _SIGNATURES if _ANY_NAME.fullmatch(file.name) else ():
            if _matches_signature(file, signature):
                path = file.directory / file.name
                export_root = (
                    path.parents[min(signature.depth, len(path.parents)) - 1] if signature.depth else path
                )
                self._advice_by_export[
                    file.zip_directory.archive.path if file.zip_directory else export_root,
                    signature.description,
                ] = signature.advice
                return

    def update(self, other: UnsupportedExports) -> None:
        self._advice_by_export |= other._advice_by_export

    def format_warnings(self) -> list[str]:
        """Return one warning per export, regardless of how many files and directories it has."""
        return [
            f"Skipped {export_root}: it is {description}, {advice}"
            for (export_root, description), advice in self._advice_by_export.items()
            if not any((ancestor, description) in self._advice_by_export for ancestor in export_root.parents)
        ]


def _matches_signature(file: CandidateFile, signature: _Signature) -> bool:
    return bool(
        re.fullmatch(signature.name, file.name)
        and (file.zip_directory or not signature.only_zipped)
        and (not signature.required_sibling or signature.required_sibling in file.siblings)
        and signature.supported_sibling not in file.siblings
        and (not signature.head or re.search(signature.head, file.head or ""))
    )
