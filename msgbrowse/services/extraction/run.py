"""The use case behind `msgbrowse facts` and `sync --facts`: lock, plan, start the model if asked, and run."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from msgbrowse.config import LLMSettings
from msgbrowse.domain.builtin_model import BUILTIN_MODEL_NAME
from msgbrowse.errors import UserError
from msgbrowse.llm.chat_model import ChatModel
from msgbrowse.llm.classifier import LLMClassifier
from msgbrowse.llm.client import LLMClient, list_models
from msgbrowse.llm.errors import EndpointError, UnknownModelError
from msgbrowse.scoring.models import ENCODER, VERIFIER
from msgbrowse.services.extraction.context import ExtractionReport, RunContext
from msgbrowse.services.extraction.guard import ExclusionMonitor
from msgbrowse.services.extraction.plan import ExtractionOptions, Plan, build_plan
from msgbrowse.services.extraction.prompts import build_probe_prompt
from msgbrowse.services.extraction.rounds import run_rounds
from msgbrowse.services.extraction.store import delete_facts_not_read_again
from msgbrowse.services.extraction.verify import open_checker
from msgbrowse.services.extraction_status import ProgressCallback, publish_status
from msgbrowse.services.unit_of_work import UnitOfWorkFactory
lazy from msgbrowse.launcher.local_model import serve_local_model
lazy from msgbrowse.scoring.encoder import Encoder
lazy from msgbrowse.scoring.verifier import Verifier

logger = logging.getLogger(__name__)

DEFAULT_CONCURRENCY = 4
_MAX_LISTED_MODELS = 20
_DOWNLOAD_HINT = "Run `msgbrowse model --download` once to get it."
_MISSING_MODELS_MESSAGE = f"{BUILTIN_MODEL_NAME} needs the verifying model on this computer. {_DOWNLOAD_HINT}"


@dataclass(frozen=True, slots=True, kw_only=True)
class RunObserver:
    """How a front end follows a run."""

    on_start: Callable[[Plan], None]  # before the first request
    on_status: Callable[[str], None]  # a slow step of setting up the local model
    on_progress: ProgressCallback


def plan_extraction(uow_factory: UnitOfWorkFactory, options: ExtractionOptions) -> Plan:
    """Return what a run with `options` would do, under the current settings. Nothing is written or started."""
    with uow_factory.begin_read() as uow:
        options = replace(options, shortlist_only=options.shortlist_only or uow.settings.facts.shortlist_only)
        return build_plan(uow, options)


def run_extraction(
    uow_factory: UnitOfWorkFactory,
    options: ExtractionOptions,
    report: ExtractionReport,
    observer: RunObserver,
    config_file: Path,
) -> Plan:
    """Extract, verify and compare facts, and return the plan that was carried out.

    `report` is filled in as the run goes, so the caller has it after an error or Ctrl-C too. `config_file` is named
    in the error for a missing model.
    """
    busy_message = "Another `msgbrowse facts` is already running on this data directory. Let it finish."
    with uow_factory.database.acquire_job_lock("facts", busy_message):
        plan = plan_extraction(uow_factory, options)
        if not plan.llm.chat_model and (plan.has_work or not options.reset):
            raise UserError(
                f"No model is set. Run `msgbrowse facts --local` for the built-in one, or name one as llm.chat_model "
                f"in {config_file}, or in MSGBROWSE_LLM_CHAT_MODEL.\n{_describe_available_models(plan.llm)}"
            )
        _mark_unchanged_speakers(uow_factory, plan)
        if plan.has_work:
            with (
                publish_status(uow_factory.load_settings().data_dir, observer.on_progress) as report_progress,
                _start_endpoint(plan, observer) as slot_count,
            ):
                observer.on_start(plan)
                _run_plan(uow_factory, plan, slot_count, report, report_progress)
        report.unlikely_count = sum(len(backlog.messages) for backlog in plan.backlogs)
        if options.reset and not report.failed_messages:
            delete_facts_not_read_again(uow_factory, plan)
        _delete_served_requests(uow_factory, plan)
    return plan


@contextmanager
def _start_endpoint(plan: Plan, observer: RunObserver) -> Iterator[int]:
    """Serve the local model if the options say so, pointing `plan.llm` at it. Yield the number of calls at once."""
    if not plan.options.local:
        yield plan.options.concurrency or DEFAULT_CONCURRENCY
        return
    with serve_local_model(plan.llm.chat_model or BUILTIN_MODEL_NAME, observer.on_status) as endpoint:
        plan.llm = plan.llm.model_copy(
            update={"base_url": endpoint.base_url, "context_tokens": endpoint.context_tokens}
        )
        yield plan.options.concurrency or endpoint.slot_count


def _run_plan(
    uow_factory: UnitOfWorkFactory,
    plan: Plan,
    slot_count: int,
    report: ExtractionReport,
    report_progress: ProgressCallback,
) -> None:
    encoder = _require_encoder_if_needed(plan)
    verifier = load_verifier() if plan.llm.is_builtin_model else None
    report.used_encoder = encoder is not None
    logger.info(
        "Extracting for %d speakers, %d calls at once, encoder: %s",
        len(plan.backlogs),
        slot_count,
        bool(encoder),
    )
    monitor = ExclusionMonitor(uow_factory, plan.speakers)
    with LLMClient(plan.llm) as client:
        model = ChatModel(client, build_probe_prompt(plan.llm), slot_count, monitor.require_allowed)
        run = RunContext(
            uow_factory=uow_factory,
            plan=plan,
            classifier=LLMClassifier(model),
            encoder=encoder,
            verifier=verifier,
            monitor=monitor,
            report=report,
            report_progress=report_progress,
        )
        try:
            with open_checker(run) as checker:
                run_rounds(run, model, checker)
        except UnknownModelError as error:
            raise UserError(f"{error} {_describe_available_models(plan.llm)}".strip()) from None
        finally:
            report.call_count, report.token_count = model.call_count, model.token_count
            report.cached_token_count = model.cached_token_count
            report.truncation_limit = min(model.truncation.truncation_limits, default=None)


def load_installed_encoder() -> Encoder | None:
    return Encoder() if ENCODER.is_installed() else None


def load_verifier() -> Verifier:
    """Return the verifier, or raise UserError if it is not installed."""
    if not VERIFIER.is_installed():
        raise UserError(_MISSING_MODELS_MESSAGE)
    return Verifier()


def _require_encoder_if_needed(plan: Plan) -> Encoder | None:
    """Return the encoder, or None if it is not installed and the run can do without."""
    if encoder := load_installed_encoder():
        return encoder
    if plan.options.shortlist_only and plan.backlogs:
        raise UserError(f"--shortlist and facts.shortlist_only need the ranking model. {_DOWNLOAD_HINT}")
    if plan.llm.is_builtin_model:
        raise UserError(_MISSING_MODELS_MESSAGE)
    return None


def _mark_unchanged_speakers(uow_factory: UnitOfWorkFactory, plan: Plan) -> None:
    """Record that these speakers have no new messages, so that the next plan scans only what arrives from now on."""
    if plan.outdated_check_keys:
        with uow_factory.begin_write() as uow:
            uow.facts.extraction.mark_checked_through(plan.outdated_check_keys, plan.last_message_id)
            uow.commit()


def _delete_served_requests(uow_factory: UnitOfWorkFactory, plan: Plan) -> None:
    with uow_factory.begin_read() as uow:
        served_ids = uow.facts.extraction.get_requested_contact_ids() & plan.contact_ids
    if served_ids and not plan.options.recheck:
        with uow_factory.begin_write() as uow:
            uow.facts.extraction.delete_requests(served_ids)
            uow.commit()


def _describe_available_models(llm: LLMSettings) -> str:
    try:
        names = list_models(llm)
    except EndpointError as error:
        return str(error)
    remainder = f" and {len(names) - _MAX_LISTED_MODELS} more" if len(names) > _MAX_LISTED_MODELS else ""
    return f"{llm.base_url} offers: {', '.join(names[:_MAX_LISTED_MODELS]) or 'no model yet'}{remainder}."
