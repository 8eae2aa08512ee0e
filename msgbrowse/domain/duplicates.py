"""Group the facts that say the same thing, and choose the wording that is displayed for each group."""

import re
from collections.abc import Iterable, Iterator, Sequence

from msgbrowse.domain.facts import CitationView, FactStatus, FactView
from msgbrowse.domain.similarity import extract_stems

_WORD = re.compile(r"\w+")

type FactPair = tuple[FactView, FactView]
type FactGroups = dict[FactView, list[FactView]]  # each fact's group; the members of a group share one list


def sort_citations(citations: list[CitationView]) -> list[CitationView]:
    """Return the most reliable of `citations`, one per message, newest first.

    Rejected citations are dropped if any is accepted, and unverified ones if any is verified.
    """
    if len(citations) <= 1:
        return citations
    ordered = sorted(citations, key=lambda citation: (citation.ts, citation.message_id), reverse=True)
    accepted = [citation for citation in ordered if citation.rejection_reason is None] or ordered
    checked = [citation for citation in accepted if citation.checked_by] or accepted
    return list({citation.message_hash: citation for citation in checked}.values())


def iter_identical_pairs(facts: Iterable[FactView]) -> Iterator[FactPair]:
    """Yield pairs whose original or displayed texts differ only in case, spacing or final punctuation."""
    first_by_key: dict[str, FactView] = {}
    for fact in facts:
        for text in dict.fromkeys((fact.model_text, fact.text)):
            first = first_by_key.setdefault("".join(text.casefold().rstrip(".!。").split()), fact)
            if first is not fact:
                yield first, fact


def build_adjacency[T](pairs: Iterable[tuple[T, T]]) -> dict[T, set[T]]:
    """Return each node's neighbours in the undirected graph whose edges are `pairs`."""
    adjacency: dict[T, set[T]] = {}
    for a, b in pairs:
        adjacency.setdefault(a, set()).add(b)
        adjacency.setdefault(b, set()).add(a)
    return adjacency


def group_duplicates(
    facts: Sequence[FactView], same: list[FactPair], covers: list[FactPair], changes: list[FactPair]
) -> list[list[FactView]]:
    """Return the facts that are not dismissed as groups of duplicates, each with its canonical fact first.

    `same`, `covers` (the fuller fact first) and `changes` are the pairs of each FactRelation. This sets the
    status of every dismissed or repeated fact, and gives each canonical fact its duplicates' citations.
    """
    conflicts = build_adjacency(changes)
    groups = {fact: [fact] for fact in facts}
    for a, b in [*iter_identical_pairs(facts), *same]:
        if not (a.overrides.kept_apart or b.overrides.kept_apart):
            _merge_groups(groups, a, b, conflicts)
    for group in _list_groups(groups):
        _remove_dismissed(group)
    covers = [pair for pair in covers if not any(fact.overrides.kept_apart for fact in pair)]
    for fuller, part in covers:
        if part.status is FactStatus.DISMISSED and fuller.status is not FactStatus.DISMISSED:
            for fact in groups[fuller]:
                fact.includes_dismissed = True
    _merge_partial_facts(groups, covers, conflicts)
    covered = {part for _, part in covers}
    return [_choose_canonical(group, covered) for group in _list_groups(groups)]


def _list_groups(groups: FactGroups) -> list[list[FactView]]:
    return [group for fact, group in groups.items() if group and group[0] is fact]


def _merge_groups(
    groups: FactGroups, a: FactView, b: FactView, conflicts: dict[FactView, set[FactView]]
) -> bool:
    """Merge the groups of `a` and `b`, unless two of their members conflict. Return whether they were merged."""
    large, small = sorted((groups[a], groups[b]), key=len, reverse=True)
    if large is small or any(groups[other] is large for fact in small for other in conflicts.get(fact, ())):
        return False
    large.extend(small)
    groups.update(dict.fromkeys(small, large))
    return True


def _remove_dismissed(group: list[FactView]) -> None:
    """If a member of `group` is dismissed, set that status on all that no override protects, and remove them.

    Changes `group` in place. One dismissed fact becomes the `successor` of the others, and gets their citations.
    """
    dismissed = [fact for fact in group if fact.overrides.dismissed]
    if not dismissed:
        return
    canonical = max(dismissed, key=_get_wording_rank)
    for fact in group:
        effect = fact.overrides.effect
        if fact.overrides.dismissed or not (effect.is_trusted or effect.is_standalone):
            fact.status = FactStatus.DISMISSED
            if fact is not canonical:
                fact.successor = canonical
                canonical.rewordings.append(fact)
    _merge_citations(canonical)
    group[:] = [fact for fact in group if fact.status is not FactStatus.DISMISSED]


def _merge_partial_facts(
    groups: FactGroups, covers: list[FactPair], conflicts: dict[FactView, set[FactView]]
) -> None:
    """Merge each covered fact's group into that of one fuller fact that is at least as reliable.

    A fact is covered if a fuller one entails it. The merged members get `is_partial`. Only one fuller fact is used:
    otherwise "Has a dog" would merge "Has a dog, Rex" with "Has a dog, Fido".
    """
    for fuller, part in reversed(covers):
        if FactStatus.DISMISSED in (fuller.status, part.status) or part.is_partial:
            continue
        members = [*groups[part]]
        is_reliable = fuller.supported and (fuller.checked or not part.is_model_checked)
        if (
            is_reliable
            and all(map(_keeps_original_words, groups[fuller]))
            and _merge_groups(groups, fuller, part, conflicts)
        ):
            for fact in members:
                fact.is_partial = True


def _keeps_original_words(fact: FactView) -> bool:
    """Return whether the displayed text has every word of the original, and so still covers what that covered."""
    return not fact.edited or set(_WORD.findall(fact.model_text.casefold())) <= set(
        _WORD.findall(fact.text.casefold())
    )


def _choose_canonical(group: list[FactView], covered: set[FactView]) -> list[FactView]:
    """Return `group` with the fact to display first. Mark its duplicates as repeated, and give it their citations.

    `covered` holds the facts that a fuller one entails, which are less suitable for display.
    """
    if len(group) == 1:
        return group
    canonical = max(group, key=lambda fact: _get_wording_rank(fact, fact in covered))
    others = [fact for fact in group if fact is not canonical]
    canonical.rewordings = [fact for fact in others if not fact.overrides.effect.is_standalone]
    for fact in canonical.rewordings:
        fact.status, fact.successor = FactStatus.REPEATED, canonical
    _merge_citations(canonical)
    return [canonical, *others]


def _get_wording_rank(fact: FactView, is_covered: bool = False) -> tuple[float, ...]:
    """Return a sort key that is highest for the wording to display.

    Confidence ranks above length, because a longer wording often strays from what the message says.
    """
    user_choice = fact.overrides.own, fact.edited, fact.overrides.effect.is_standalone, fact.is_user_verified
    quality = fact.checked, not is_covered, fact.confidence, len(fact.text)
    return not fact.is_partial, fact.supported, *user_choice, *quality, -fact.id


def _merge_citations(canonical: FactView) -> None:
    """Add the citations of `canonical.rewordings` to `canonical`, and update its `last_cited_ts`.

    The first is quoted, so it must have been verified for the displayed words. Any other citation only counts.
    """
    members = [canonical, *canonical.rewordings]
    citations = sort_citations([citation for fact in members for citation in fact.citations])
    stems = extract_stems(canonical.model_text)
    complete = [canonical] + [
        fact
        for fact in canonical.rewordings
        if not fact.is_partial and stems <= extract_stems(fact.model_text)
    ]
    best = sort_citations([citation for fact in complete for citation in fact.citations])[:1]
    canonical.citations = best + [
        citation for citation in citations if not best or citation.message_hash != best[0].message_hash
    ]
    canonical.last_cited_ts = max([canonical.last_cited_ts, *(citation.ts for citation in citations)])
