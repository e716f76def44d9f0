"""A ranking in words: the answer, why each row won or lost, and what is not known."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from edgedet.escaping import printable
from edgedet.measure.noise import is_faster, ratio, were_timed_together
from edgedet.measure.record import Profile
from edgedet.reporting.budget import Budget
from edgedet.reporting.contenders import Contender
from edgedet.reporting.decision import Decision, Standing
from edgedet.reporting.names import name_rows
from edgedet.reporting.ranking import Ranking
from edgedet.reporting.text import counted, listing, milliseconds, with_margin

FEWEST_IMAGES = 30
HOPELESS_MAP = 0.02


def decide(rows: Sequence[Profile], budget: Budget) -> Decision:
    ranking = Ranking(rows, budget)
    words = _Words(ranking)
    verdict, explanation = words.answer()
    return Decision(
        outcome=ranking.outcome,
        verdict=verdict,
        explanation=explanation,
        budget=budget,
        standings=list(map(words.standing, ranking.contenders)),
        differences=ranking.differences,
        caveats=list(words.caveats()),
    )


class _Words:
    def __init__(self, ranking: Ranking) -> None:
        self._ranking, self._budget = ranking, ranking.budget
        self._place = {id(row): place for place, row in enumerate(ranking.rows)}
        names = name_rows([each.row for each in ranking.contenders])
        self._name = {each: names.name(at) for at, each in enumerate(ranking.contenders)}
        self._design = {each: names.design(at) for at, each in enumerate(ranking.contenders)}
        self._best = "the best mAP" if self._budget.ms is None else "the best mAP that fits"
        leader = ranking.leader
        if leader and any(each.map > leader.map for each in ranking.those("slower-than-float")):
            self._best += " (slow INT8 aside)"

    def standing(self, each: Contender) -> Standing:
        ranking, leader = self._ranking, self._ranking.leader
        rival = leader if each.is_scored and each in ranking.entered else None
        return Standing(
            name=self._name[each],
            status=ranking.statuses[each],
            reason=self._reason(each),
            rows=[self._place[id(row)] for row in each.seeds],
            row=self._place[id(each.row)],
            map=each.map if each.is_scored else None,
            map_margin=each.map_margin,
            seed_spread=each.seed_spread,
            gap=rival.map - each.map if rival else None,
            gap_margin=rival.gap_margin(each) if rival else None,
            median_ms=each.median,
            tail_ms=each.tail,
            over_budget_ms=ranking.excess(each),
            on_front=each in ranking.front,
        )

    def answer(self) -> tuple[str, str]:
        """The verdict, and a sentence or two behind it."""
        ranking, leader = self._ranking, self._ranking.leader
        if ranking.outcome == "not-comparable":
            return (
                "These rows are not comparable, so they are not ranked.",
                f"They have {'; '.join(ranking.differences)}. "
                "Profile them under the same conditions, or report on each group alone.",
            )
        if leader is None:
            return self._nothing_fits()
        if ranking.outcome == "shortlist":
            designs = list(
                dict.fromkeys(map(self._design.__getitem__, ranking.those("shortlisted")))
            )
            return (
                f"Train {listing(designs)} in full.",
                f"In screening, {self._name[leader]} has {self._best}"
                f"{', and the rest of these tie with it' * (len(designs) > 1)}. "
                "Screening trains briefly on a frozen backbone, so none of these rows is to ship.",
            )
        if ranking.outcome == "latency-only":
            verdict = f"The fastest is {self._name[leader]}, at "
            verdict += milliseconds(ranking.median(leader.row))
            verdict += " in the engine" * (ranking.stage == "engine")
            if ties := ranking.those("tie"):
                verdict += f", in a tie with {counted(len(ties), 'other')}"
            advice = "No mAP was measured, so nothing is recommended. Give a dataset to score on."
            return f"{verdict}.", advice
        return self._ship(*ranking.those("recommended"))

    def _ship(self, chosen: Contender) -> tuple[str, str]:
        verdict = (
            f"Ship {self._name[chosen]}: mAP {with_margin(chosen.map, chosen.map_margin)} "
            f"at {milliseconds(chosen.median.value)}"
        )
        if self._budget.ms is not None:
            verdict += f", and its {self._tail(chosen)} meets the {self._budget.ms:g} ms budget"
        explanation, recipe = self._reason(chosen), chosen.row.manifest.model.recipe
        if recipe and len(chosen.seeds) > 1:
            own = chosen.maps[chosen.seeds.index(chosen.row)]
            explanation += (
                f" Its {len(chosen.seeds)} seeds average {fmean(chosen.maps):.3f}. The engine is "
                f"seed {recipe.seed}'s, which scored {own:.3f}."
            )
        return f"{verdict}.", explanation

    def _nothing_fits(self) -> tuple[str, str]:
        ranking, budget = self._ranking, self._budget
        # An untrained engine's time leaves out what surrounds it, so it would seem the nearer.
        missed = ranking.those("over-budget") or ranking.those("ruled-out")
        nearest = min(missed, key=lambda each: each.tail.value)
        if not ranking.excess(nearest):
            return (
                "Nothing can be recommended.",
                f"{self._name[nearest]} was ruled out by its study's budget, and is untrained. "
                "Run the study again with this budget.",
            )
        nothing = "No ranked row" if ranking.those("unranked") else "Nothing"
        advice = "Raise the budget, or try a smaller size, a lighter backbone or another runtime."
        if barred := [
            self._name[x] for x in ranking.those("slower-than-float") if not ranking.excess(x)
        ]:
            advice += f" INT8 that is slower than its float twin is left out: {listing(barred)}."
        return (
            f"{nothing} fits {budget.ms:g} ms: the nearest, {self._name[nearest]}, is "
            f"{milliseconds(ranking.excess(nearest))} over, with a {self._tail(nearest)}.",
            advice,
        )

    def _reason(self, each: Contender) -> str:
        ranking, status = self._ranking, self._ranking.statuses[each]
        if status == "ruled-out":
            return printable(str(each.row.ruled_out))
        if status == "unranked":
            if each in ranking.entered:
                return "The rows are not comparable."
            if each.is_scored:
                return "It was only screened, so it is not ranked against full training."
            return "It has no mAP to be ranked by."
        if status == "over-budget":
            excess = milliseconds(ranking.excess(each))
            return f"Its {self._tail(each)} is {excess} over the budget."
        if status == "slower-than-float" and (twin := ranking.faster_twin(each)):
            return self._against_twin(each.row, twin)
        assert ranking.leader is not None
        return (self._by_map if each.is_scored else self._by_latency)(each, ranking.leader)

    def _by_map(self, each: Contender, leader: Contender) -> str:
        ranking, status = self._ranking, self._ranking.statuses[each]
        best, rival = self._best, self._name[leader]
        gap = with_margin(leader.map - each.map, leader.gap_margin(each))
        if status == "less-accurate":
            is_unsure = leader.map - each.map <= (leader.gap_margin(each) or 0)
            why = " Its seeds leave that unsure, but it is too much to call a tie." * is_unsure
            return f"Its mAP is {gap} under that of {rival}.{why}"
        outcome = f"has {best}" if each is leader else f"ties with {rival} ({gap} under it)"
        if status == "shortlisted":
            return f"In screening it {outcome}."
        (chosen,) = ranking.those("recommended")
        if each is chosen is leader:
            if len(ranking.entered) == 1:
                return "It has nothing to be compared with."
            return (
                f"It has {best}{', and no row that ties is faster' * bool(ranking.those('tie'))}."
            )
        if each is chosen:
            pace = self._pace(leader, each)
            return f"It ties with {rival}, which has {best} (by {gap}) and {pace}."
        pace = self._pace(each, chosen, named=True)
        return f"It {outcome}{', though only in a tie' * (each is leader)}, and {pace}."

    def _by_latency(self, each: Contender, leader: Contender) -> str:
        if each is leader:
            return "It has the lowest median."
        return f"It {self._pace(each, leader, named=True)}."

    def _pace(self, each: Contender, faster: Contender, named: bool = False) -> str:
        stage, other = self._ranking.stage, f" as {self._name[faster]}" * named
        if not is_faster(faster.row, each.row, stage):
            return f"takes as long{other}, within noise"
        times = ratio(each.row, faster.row, stage)
        return f"takes {times.value:.2f}× ({times.low:.2f}–{times.high:.2f}) as long{other}"

    def _against_twin(self, row: Profile, twin: Profile) -> str:
        times, where = [self._ranking.median(each) for each in (row, twin)], ""
        if times[0] <= times[1]:
            times, where = [each.latency_ms.engine.p50 for each in (row, twin)], " in the engine"
        return (
            f"INT8 gains nothing here: it takes {milliseconds(times[0])}{where}, "
            f"and {printable(twin.precision)} takes {milliseconds(times[1])}."
        )

    def _tail(self, each: Contender) -> str:
        where = "" if each.row.latency_ms.total else " in the engine alone"
        return f"{self._budget.tail} of {milliseconds(each.tail.value)}{where}"

    def caveats(self) -> Iterator[str]:
        ranking, entered = self._ranking, self._ranking.entered
        if ranking.differences:
            return
        if self._budget.ms is not None:
            yield from self._doubts_of_fit()
        if ranking.leader and ranking.leader.is_scored:
            yield from _doubts_of_map(entered)
        if len({each.row.manifest.model.batch for each in entered}) > 1:
            yield "These rows differ in batch size, and their times are for a call, not an image."
        for each in ranking.those("recommended"):
            if (paced := each.row.pacing) and paced.missed:
                yield (
                    f"At {paced.fps:g} frames a second, {self._name[each]} missed "
                    f"{paced.missed:,} of {counted(paced.frames, 'frame')}."
                )
        if not all(were_timed_together(entered[0].row, each.row) for each in entered):
            yield "These rows were not timed together, so the machine's drift may be in their gaps."

    def _doubts_of_fit(self) -> Iterator[str]:
        ranking, budget, leader = self._ranking, self._budget, self._ranking.leader
        for each in ranking.those("recommended"):
            if budget.excess(each.tail.high):
                yield (
                    f"{self._name[each]} fits only within noise: its {budget.tail} may be up to "
                    f"{milliseconds(each.tail.high)}."
                )
        near_misses = [
            self._name[each]
            for each in ranking.those("over-budget")
            if (leader is None or each.map > leader.map) and not budget.excess(each.tail.low)
        ]
        if near_misses:
            yield f"Over the budget only within noise: {listing(near_misses)}."
        trained = {_architecture(each.row) for each in ranking.entered}
        untried = [
            self._name[each]
            for each in ranking.those("ruled-out")
            if not ranking.excess(each) and _architecture(each.row) not in trained
        ]
        if leader and untried:
            yield f"Might fit, but never trained: {listing(untried)}."
        if leader and ranking.stage == "engine":
            yield "Only the engines were held to the budget. Resizing and suppression add time."


def _architecture(row: Profile) -> object:
    recipe = row.manifest.model.recipe
    return recipe and recipe.in_steps(1).but(pretrained=False, frozen=False, seed=0)


def _doubts_of_map(entered: Sequence[Contender]) -> Iterator[str]:
    if max(each.map for each in entered) < HOPELESS_MAP:
        yield "Even the best row finds almost nothing. Train for longer, or check the labels."
    if any(each.map_margin is None for each in entered):
        yield "Some profiles hold no bootstrap, so ties go unseen. Profile them again."
    elif (images := entered[0].row.protocol.images.images) < FEWEST_IMAGES:
        yield f"With only {counted(images, 'image')} scored, the intervals are themselves unsure."
    if any(each.seed_spread is None and each.row.manifest.model.recipe for each in entered):
        yield (
            "With one seed the spread of training is unknown, and another run may rank close "
            "designs differently. Compare with --seeds 3 to measure it."
        )
