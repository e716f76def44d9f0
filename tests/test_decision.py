from datetime import datetime, timezone

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from edgedet.host import Gpu
from edgedet.reporting.budget import Budget
from edgedet.reporting.contenders import gather
from edgedet.reporting.table import tabulate
from edgedet.reporting.verdict import decide
from tests.made_up import changed, row

NECKS = ["none", "fpn", "unet", "panet", "bifpn", "dla"]
GPU = Gpu(name="Orin", compute_capability="8.7", multiprocessors=8, memory_mib=8000)
FIELD = [row("none", 0.2, 2), row("fpn", 0.3, 4, tail=9), row("panet", 0.4, 8)]


def decided(rows, ms=None, percentile=99):
    return decide(rows, Budget.of(ms, percentile))


def statuses(rows, *budget):
    return [each.status for each in decided(rows, *budget).standings]


def test_the_best_map_whose_percentile_fits_wins():
    assert statuses(FIELD) == ["less-accurate", "less-accurate", "recommended"]
    assert statuses(FIELD, 9.1) == ["less-accurate", "recommended", "over-budget"]
    assert statuses(FIELD, 5) == ["recommended", "over-budget", "over-budget"]
    assert statuses(FIELD, 5, 90) == ["less-accurate", "recommended", "over-budget"]
    assert decided(FIELD, 5).standings[1].reason == "Its p99 of 9.00 ms is 4.00 ms over the budget."


def test_when_nothing_fits_it_says_by_how_much():
    decision = decided(FIELD, 2)
    assert (decision.outcome, decision.recommended) == ("nothing-fits", None)
    assert decision.verdict.startswith("Nothing fits 2 ms: the nearest, none fp32, is 0.40 ms over")
    assert "0.0001 ms over" in decided(FIELD, 2.3999).verdict


def test_a_tie_is_judged_on_paired_draws_and_goes_to_the_faster():
    """Each row's own interval is ±0.04, far wider than either gap."""
    rows = [row("none", 0.38, 2), row("fpn", 0.398, 4), row("unet", 0.399, 9), FIELD[2]]
    decision = decided(rows)
    assert statuses(rows) == ["less-accurate", "recommended", "tie", "tie"]
    assert [each.on_front for each in decision.standings] == [True, True, False, True]
    assert decision.recommended.map_margin == pytest.approx(1.96 * 0.02, rel=0.1)
    assert decision.recommended.gap_margin == pytest.approx(1.96 * 0.002 * 2**0.5, rel=0.15)
    assert "2.00×" in decision.explanation


def test_int8_that_is_slower_than_its_float_twin_never_wins():
    slow = row("fpn", 0.5, 5, "int8")
    assert statuses([FIELD[1], slow]) == ["recommended", "slower-than-float"]
    assert statuses([FIELD[1], slow], 7) == ["over-budget", "slower-than-float"]
    assert "slower than" in decided([FIELD[1], slow], 7).explanation
    assert statuses([FIELD[1], changed(slow, runtime="onnxruntime")])[1] == "recommended"
    assert statuses([FIELD[0], slow])[1] == "recommended"


@settings(max_examples=30)
@given(
    st.lists(st.tuples(st.integers(20, 26), st.integers(1, 6)), min_size=1, max_size=6),
    st.sampled_from([None, 3, 5]),
    st.randoms(),
)
def test_the_choice_fits_is_never_outdone_and_ignores_order(figures, ms, random):
    rows = [
        row(neck, map_ / 100, time + at / 100, noise=0.005 * (at % 3))
        for at, (neck, (map_, time)) in enumerate(zip(NECKS, figures, strict=False))
    ]
    fitting = [each for each in rows if ms is None or each.latency_ms.total.p99 <= ms]
    chosen = decided(rows, ms).recommended
    assert bool(chosen) == bool(fitting)
    if chosen:
        best = rows[chosen.row]
        faster = [x for x in fitting if x.latency_ms.total.p50 < best.latency_ms.total.p50]
        assert best in fitting and all(x.accuracy.map < best.accuracy.map for x in faster)
        random.shuffle(rows)
        assert rows[decided(rows, ms).recommended.row] is best


def seeded(neck, maps, ms, precision="fp32"):
    return [row(neck, each, ms, precision, seed=at, noise=0) for at, each in enumerate(maps)]


def test_seeds_are_one_row_whose_spread_widens_the_tie():
    fast, slow = [0.28, 0.31, 0.29], [0.33, 0.30, 0.31]
    rows = seeded("fpn", fast, 4) + seeded("panet", slow, 8)
    decision = decided(rows)
    chosen = decision.recommended
    assert (chosen.name, chosen.rows, chosen.row) == ("fpn fp32", [0, 1, 2], 1)
    assert (chosen.map, chosen.seed_spread) == pytest.approx((np.mean(fast), stats.tstd(fast)))
    assert (chosen.gap - chosen.gap_margin, chosen.gap + chosen.gap_margin) == pytest.approx(
        stats.ttest_ind(slow, fast).confidence_interval(), abs=1e-5
    )
    assert decision.caveats == [] and "Seed SD" in tabulate(rows).headings

    alone = decided(rows[::3])
    assert alone.recommended.name == "panet fp32" and "unknown" in alone.caveats[0]


def test_seeds_do_not_hide_what_int8_loses_on_each_of_them():
    rows = seeded("fpn", [0.28, 0.32], 4) + seeded("fpn", [0.27, 0.31], 2, "int8")
    assert statuses(rows) == ["recommended", "less-accurate"]


def test_a_design_over_the_budget_keeps_its_mean():
    rows = [row("fpn", score, 8 + at, seed=at) for at, score in enumerate([0.4, 0.1, 0.4])]
    (design,) = gather(rows, Budget.of(5, 99))
    assert design.map == pytest.approx(0.3)


def test_the_seed_to_ship_is_one_that_fits():
    rows = [row("fpn", 0.3, 4, seed=0), row("fpn", 0.31, 4, seed=1, tail=9)]
    assert (decided(rows).recommended.row, decided(rows, 5).recommended.row) == (1, 0)


def test_one_engine_entered_twice_is_two_rows_in_a_tie():
    standings = decided([FIELD[1], changed(FIELD[1])]).standings
    assert [(each.name, each.status) for each in standings] == [
        ("fpn fp32 #1", "recommended"),
        ("fpn fp32 #2", "tie"),
    ]


def test_untrained_rows_are_ranked_by_time_alone():
    rows = [row(neck, None, ms) for neck, ms in zip(NECKS, (2.01, 2, 3, 9), strict=False)]
    decision = decided(rows, 5)
    assert statuses(rows, 5) == ["tie", "fastest", "slower", "over-budget"]
    assert (decision.outcome, decision.recommended) == ("latency-only", None)
    assert "mAP" not in tabulate(rows).headings


def test_a_ruled_out_row_is_listed_and_blocks_nothing():
    out = row("dla", None, 30, ruled_out="Too slow.", protocol__images__hashes="stand-ins")
    decision = decided([*FIELD, out], 10)
    assert (decision.recommended.row, decision.standings[3].reason) == (2, "Too slow.")
    table = tabulate([*FIELD, out], decision)
    assert table.rows[3][table.headings.index("Total ms")] == "–"
    assert "26.00 ms over" in decided([out], 10).verdict
    assert "never trained: dla" in decided([*FIELD, out], 50).caveats[0]
    assert decided([out]).verdict == "Nothing can be recommended."


def test_screening_shortlists_and_never_competes_with_full_training():
    rows = [changed(each, screening=True) for each in (*FIELD, row("dla", 0.399, 5))]
    decision = decided(rows)
    assert (decision.verdict, decision.recommended) == ("Train panet and dla in full.", None)
    assert "Screening mAP" in tabulate(rows).headings

    mixed = decided([FIELD[0], *rows]).standings
    assert [each.status for each in mixed] == ["recommended", *["unranked"] * 4]
    assert [each.name for each in mixed[:2]] == ["none full fp32", "none screening fp32"]


@pytest.mark.parametrize(
    ("changes", "difference"),
    [
        ({"host__cpu": "Cortex-A78"}, "machines: AMD EPYC (2 cores, Linux x86_64) and Cortex-A78"),
        ({"host__cores": 8}, "8 cores"),
        ({"device": "another"}, "devices: AMD EPYC and another"),
        ({"protocol__images__hashes": "xyz"}, "images: 2 versions of aquarium val (127 images)"),
        ({"accuracy_detail__truth": "relabelled"}, "labels"),
        ({"protocol__score_threshold": 0.25}, "score thresholds: 0.01 and 0.25"),
    ],
)
def test_what_is_not_comparable_is_named_and_not_ranked(changes, difference):
    decision = decided([FIELD[0], changed(FIELD[1], **changes)], 100)
    (found,) = decision.differences
    assert difference in found and found in decision.explanation
    assert {(x.status, x.on_front, x.gap) for x in decision.standings} == {
        ("unranked", False, None)
    }


def test_a_cpu_and_a_gpu_of_one_machine_compare_but_two_gpus_do_not():
    on_gpu = changed(FIELD[1], gpu=GPU, device="Orin", runtime="tensorrt", protocol__threads=None)
    assert decided([FIELD[0], on_gpu]).recommended.name == "fpn tensorrt fp32"
    larger = changed(on_gpu, gpu__multiprocessors=16)
    assert decided([on_gpu, larger]).differences[0].startswith("different GPUs")


def test_profiles_without_draws_are_ranked_without_intervals():
    decision = decided([changed(each, accuracy_detail=None) for each in FIELD])
    assert (decision.recommended.row, decision.recommended.map_margin) == (2, None)
    assert "no bootstrap" in decision.caveats[0]


def test_a_fit_or_a_miss_within_noise_is_flagged():
    rows = [row("fpn", 0.3, 4, tail=np.array([5, 6, 7, 8, 9]))]
    assert decided(rows, 7.5).caveats[0].startswith("fpn fp32 fits only within noise")
    assert decided(rows, 6.5).caveats == ["Over the budget only within noise: fpn fp32."]
    assert decided(rows, 2).caveats == []


@pytest.mark.parametrize(
    ("good", "poor"),
    [
        ([0.45, 0.46, 0.455], [0.30, 0.31, 0.02]),
        ([0.40, 0.43], [0.32, 0.35]),
        ([0.44, 0.47], [0.15]),
    ],
)
def test_few_or_erratic_seeds_do_not_excuse_a_wide_gap(good, poor):
    assert statuses(seeded("fpn", good, 8) + seeded("none", poor, 4)) == [
        "recommended",
        "less-accurate",
    ]


def test_neither_map_nor_time_is_given_up_for_a_gain_too_small_to_count():
    assert statuses([row("fpn", 0.402, 5), row("unet", 0.399, 4.99)]) == ["recommended", "tie"]
    twins = [row("fpn", 0.4004, 10, noise=0), row("fpn", 0.4, 4, "fp16", noise=0)]
    assert statuses(twins) == ["tie", "recommended"]


def test_one_lucky_or_poor_seed_does_not_stand_for_its_design():
    late = [row("fpn", 0.5, 8, seed=seed, tail=11) for seed in (1, 2)]
    rival = seeded("unet", [0.42] * 3, 8)
    assert statuses([row("fpn", 0.38, 8), *late, *rival], 10) == ["over-budget", "recommended"]
    assert decided([row("fpn", 0.38, 8), late[0]], 10).recommended.map == 0.38


def test_int8_is_held_to_the_twin_that_was_timed_beside_it():
    another_day = changed(row("fpn", 0.2, 1), protocol__started=datetime.now(timezone.utc))
    assert statuses([FIELD[1], row("fpn", 0.3, 2, "int8"), another_day])[1] == "recommended"


def test_the_verdict_agrees_with_the_summary_that_scripts_read():
    slowed = changed(FIELD[2], latency_ms__total__p99=30.0)
    assert statuses([FIELD[0], slowed], 20) == ["recommended", "over-budget"]


def test_a_few_spikes_do_not_bring_a_tail_below_every_call():
    spiky = row("fpn", 0.3, 10, tail=np.array([10, 10, 80, 80, 80]))
    assert decided([spiky], 7).standings[0].tail_ms.low >= 9.9
