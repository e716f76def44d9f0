"""The rules that pick a detector."""

from collections.abc import Callable, Sequence

from edgedet.measure.noise import SMALLEST_GAP, is_faster, were_timed_together
from edgedet.measure.record import Profile
from edgedet.reporting.budget import Budget
from edgedet.reporting.comparable import differences
from edgedet.reporting.contenders import Contender, gather, widest_stage
from edgedet.reporting.decision import Outcome, Status


class Ranking:
    """Of the rows that fit, those that tie with the best mAP; of those, the fastest."""

    def __init__(self, rows: Sequence[Profile], budget: Budget) -> None:
        self.rows, self.budget = rows, budget
        self.contenders = gather(rows, budget)
        self.entered = _best_evidence(self.contenders)
        entered_rows = [row for each in self.entered for row in each.seeds]
        self.stage = widest_stage(entered_rows)
        self.differences = differences(entered_rows)

        self.statuses: dict[Contender, Status] = {
            each: "ruled-out" if each.row.ruled_out else "unranked" for each in self.contenders
        }
        # The best mAP that fits or, where nothing was scored, the fastest.
        self.leader: Contender | None = None
        self.front: list[Contender] = []
        self.outcome: Outcome = "not-comparable"
        if not self.entered:
            self.outcome = "nothing-fits"
        elif not self.differences:
            self.outcome = self._by_map() if self.entered[0].is_scored else self._by_latency()

    def those(self, *statuses: Status) -> list[Contender]:
        return [each for each in self.contenders if self.statuses[each] in statuses]

    def excess(self, contender: Contender) -> float:
        return self.budget.excess(contender.tail.value)

    def median(self, row: Profile) -> float:
        return getattr(row.latency_ms, self.stage).p50

    def faster_twin(self, contender: Contender) -> Profile | None:
        """The same model in float on the same runtime, if INT8 is slower by either median."""
        row = contender.row
        twins = [
            twin
            for each in self.entered
            for twin in each.seeds
            if row.precision == "int8" and twin.precision != "int8" and _build(twin) == _build(row)
        ]
        faster = (
            twin
            for twin in [each for each in twins if were_timed_together(row, each)] or twins
            if self.median(twin) < self.median(row)
            or twin.latency_ms.engine.p50 < row.latency_ms.engine.p50
        )
        return min(faster, key=self.median, default=None)

    def _by_map(self) -> Outcome:
        eligible = [each for each in self.entered if not self.faster_twin(each)]
        fitting = [each for each in eligible if not self.excess(each)]
        self._mark(self.entered, "slower-than-float")
        self._mark(eligible, "over-budget")
        self._mark(fitting, "less-accurate")
        self.front = _front(eligible, _by_median if self.budget.ms is None else _by_tail)
        if not fitting:
            return "nothing-fits"

        worthy = _front(fitting, _by_median)
        leader = self.leader = worthy[-1]
        tied = [each for each in fitting if leader.ties_with(each)]
        if leader.row.screening:
            self._mark(tied, "shortlisted")
            return "shortlist"
        self._mark(tied, "tie")
        # No mAP is given up for a gain in time that is too small to count.
        quickest = min(_by_median(each) for each in worthy if each in tied)
        as_quick = [
            x for x in worthy if x in tied and _by_median(x) <= quickest * (1 + SMALLEST_GAP)
        ]
        self.statuses[as_quick[-1]] = "recommended"
        return "ship"

    def _by_latency(self) -> Outcome:
        fitting = [each for each in self.entered if not self.excess(each)]
        self._mark(self.entered, "over-budget")
        if not fitting:
            return "nothing-fits"
        leader = self.leader = min(fitting, key=lambda each: self.median(each.row))
        for each in fitting:
            self.statuses[each] = "slower" if is_faster(leader.row, each.row, self.stage) else "tie"
        self.statuses[leader] = "fastest"
        return "latency-only"

    def _mark(self, contenders: Sequence[Contender], status: Status) -> None:
        self.statuses.update(dict.fromkeys(contenders, status))


def _best_evidence(contenders: Sequence[Contender]) -> list[Contender]:
    """Full training, or else screening, or else time alone. These never compete with each other."""
    open_ = [each for each in contenders if not each.row.ruled_out]
    scored = [each for each in open_ if each.is_scored]
    return [each for each in scored if not each.row.screening] or scored or open_


def _front(contenders: Sequence[Contender], time: Callable[[Contender], float]) -> list[Contender]:
    """Fastest first, each more accurate than all that are faster."""
    front: list[Contender] = []
    for each in sorted(contenders, key=lambda each: (time(each), -each.map)):
        if not front or each.map > front[-1].map:
            front.append(each)
    return front


def _by_median(contender: Contender) -> float:
    return contender.median.value


def _by_tail(contender: Contender) -> float:
    return contender.tail.value


def _build(row: Profile) -> object:
    return row.manifest.source_sha256, row.runtime, row.protocol.threads
