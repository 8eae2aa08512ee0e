"""The repositories, grouped by aggregate: each root repository holds those of its dependent tables."""

from sqlalchemy.orm import Session

from msgbrowse.repositories.cards import CardRepository
from msgbrowse.repositories.choices import ChoiceRepository
from msgbrowse.repositories.contacts import ContactRepository
from msgbrowse.repositories.conversations import ConversationRepository
from msgbrowse.repositories.excluded_text import ExcludedTextRepository
from msgbrowse.repositories.extraction import ExtractionRepository
from msgbrowse.repositories.fact_search import FactSearchRepository
from msgbrowse.repositories.facts import FactRepository
from msgbrowse.repositories.forgetting import ForgettingRepository
from msgbrowse.repositories.imports import ImportRepository, OwnerRepository, SyncRepository, UploadRepository
from msgbrowse.repositories.index import SearchIndex
from msgbrowse.repositories.joins import JoinRepository
from msgbrowse.repositories.media import MediaRepository
from msgbrowse.repositories.messages import MessageRepository
from msgbrowse.repositories.participants import ParticipantRepository
from msgbrowse.repositories.search import SearchRepository
from msgbrowse.repositories.transcripts import TranscriptRepository
from msgbrowse.repositories.verdicts import VerdictRepository


class ContactAggregate(ContactRepository):
    """Contacts and identities, with their address book cards, participants, erasure records and entry bindings."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.cards = CardRepository(session)
        self.choices = ChoiceRepository(session)
        self.participants = ParticipantRepository(session)
        self.forgetting = ForgettingRepository(session)


class ConversationAggregate(ConversationRepository):
    """Conversations, with the joins between them."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.joins = JoinRepository(session)


class MessageAggregate(MessageRepository):
    """Messages, with the transcript, search and media queries and the full-text index."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.transcripts = TranscriptRepository(session)
        self.search = SearchRepository(session)
        self.media = MediaRepository(session)
        self.index = SearchIndex(session)
        self.excluded_text = ExcludedTextRepository(session)


class FactAggregate(FactRepository):
    """Facts, with their search queries, the extraction cursors and the verification results."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.search = FactSearchRepository(session)
        self.extraction = ExtractionRepository(session)
        self.verdicts = VerdictRepository(session)


class ImportAggregate(ImportRepository):
    """The state of imported files, with the sync paths, the owner's names and the uploads."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.sync = SyncRepository(session)
        self.owners = OwnerRepository(session)
        self.uploads = UploadRepository(session)
