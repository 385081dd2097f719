"""Ranks candidates by their stored results, and merges that ranking with the predicted one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain, tee

from ckprof.profiler.measure.results import Result
from ckprof.profiler.select.candidates import Candidate
from ckprof.profiler.select.choices import Account, Choice
from ckprof.profiler.select.prediction import Predictor
from ckprof.profiler.select.proposals import Proposer
from ckprof.profiler.select.store.history import History
from ckprof.profiler.select.store.records import Record
from ckprof.registry.catalog import Catalog, catalog
from ckprof.registry.errors import InputError


@dataclass
class StoredRanking:
    history: History
    predictor: Predictor
    proposer: Proposer
    account: Account
    named: bool
    """Whether the caller chose the instances, so that no other may be taken from the store."""
    known: Catalog | None
    """Says which instances are retired. None means the default catalog."""

    def merged_with(self, predicted: Iterator[Choice]) -> Iterator[Choice]:
        """First the predicted favourites that the stored runs missed, then the stored results,
        and then the other predictions.
        """
        stored = self._stored()
        seen: set[tuple[str, int]] = set()
        if winner := next(stored, None):
            stored, rivals = tee(chain([winner], stored))
            # Verifying every stored result is slow, and is rarely needed.
            tried = cache(lambda: [each.candidate for each in rivals])
            for choice in predicted:
                if self._is_covered(choice.candidate, tried):
                    predicted = chain([choice], predicted)
                    break
                if not seen:
                    self.account.notes.append(
                        f"the stored runs did not try {choice.key[0]} at split-K {choice.key[1]}, "
                        "which looks better than all that they tried"
                    )
                seen.add(choice.key)
                yield choice
        for choice in chain(stored, predicted):
            if choice.key not in seen:
                seen.add(choice.key)
                yield choice

    def _is_covered(self, candidate: Candidate, tried: Callable[[], list[Candidate]]) -> bool:
        """Whether the store has a time for this candidate, or for one that looks at least as good.

        A time is never compared with an estimate, which may be off by a large factor.
        """
        verdict = self.history.verdict(candidate.instance, candidate.split_k)
        if verdict and self.history.ranks(verdict):
            return True
        as_good = [each for each in tried() if each.estimate_us <= candidate.estimate_us]
        if not self.predictor.ranker:
            return bool(as_good)
        # A full search leaves out a split-K if the same instance has a better estimate at another.
        if any(each.instance == candidate.instance for each in as_good):
            return True
        return self.predictor.ranked([*tried(), candidate])[0].candidate is not candidate

    def _stored(self) -> Iterator[Choice]:
        """The stored passes that are still valid, best first."""
        history, note = self.history, self.account.notes.append
        if history.other_compilers and not history.has_search:
            note("the stored results are stale: they are from another compiler")
        if not (contenders := history.contenders()):
            return
        if not (history.has_search or self.named):
            note("only named instances were run, so the store holds no winner")
            return
        for record in contenders:
            found, is_winner = self._candidate_of(record), record is contenders[0]
            if isinstance(found, str):
                if is_winner and not self.named:
                    note(f"the stored winner {record.uid} {found}")
            elif (verdict := history.verdict(found.instance, found.split_k)) is record:
                yield Choice(found, "store", record.time_us)
            elif is_winner and verdict is None:
                note(f"the stored result of {record.uid} is stale: the kernel or check changed")

    def _candidate_of(self, record: Record) -> Candidate | str:
        """The record's candidate, or the reason why there is none.

        The record's type string describes the instance, so no family needs to declare it.
        """
        try:
            instance = self.history.instance_of(record)
        except InputError:
            return "is not on offer: its kernel is unknown here"
        if all(each.uid != instance.uid for each in self.predictor.instances):
            if self.named:
                return "was not named"
            declared = (self.known or catalog()).declaration(instance)
            if declared and declared.retired:
                return "is not on offer: it is retired"
        found = self.proposer.candidate(instance, record.split_k)
        return str(found.reason) if isinstance(found, Result) else found
