from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage

import asmfw
from asmfw import Case, InputError, Structure, TrainingSet, Volume
from asmfw.geometry.overlap import values_on
from asmfw.training.scans import WholeScan
from asmfw_datasets.hearts import heart
from asmfw_plugins.segmenter import aligned_unet
from asmfw_plugins.segmenter._cleaning import anatomical
from asmfw_plugins.segmenter._learning import make_networks
from asmfw_plugins.segmenter._plan import Plan, make_plan
from asmfw_plugins.segmenter._survey import survey
from asmfw_plugins.segmenter.aligned_unet import AlignedUNet

BRIEF = AlignedUNet(minutes=0.08, width=16)


def scans(cases, count):
    structures = [Structure(str(n), (n,), str(n)) for n in range(1, count + 1)]
    return [WholeScan(case, structures) for case in cases]


def balls(seed, *, drawn=lambda label: label):
    """The first shows in one channel, and the second, which lies anywhere, only in the other."""
    rng = np.random.default_rng(seed)
    points = np.moveaxis(np.indices((28, 28, 28)), 0, -1)
    centres = [14 + rng.uniform(-2, 2, 3) - (5, 0, 0), (20, *rng.uniform(9, 19, 2))]
    masks = [np.linalg.norm(points - it, axis=-1) < rng.uniform(4, 5) for it in centres]
    first, second, label = (
        Volume.from_array(it, spacing=2, origin=(3, 4, 5))
        for it in (
            *(100 * mask + rng.normal(0, 15, mask.shape) for mask in masks),
            drawn(np.where(masks[0], 1, 2 * masks[1]).astype(np.uint8)),
        )
    )
    return Case(f"balls_{seed}", first, label, channels=[second])


def dices(state, case):
    channels, label = case.read_channels(), case.label.array
    found = values_on(BRIEF.apply(state, channels).classes, channels[0].grid).array
    return [
        2 * np.sum((found == n) & (label == n)) / (np.sum(found == n) + np.sum(label == n))
        for n in (1, 2)
    ]


def test_a_structure_in_the_second_channel_is_found_from_partial_labels():
    """Most rows leave out the second structure, and each has only every third slice drawn."""
    third = np.arange(28) % 3 == 0
    cases = [balls(n, drawn=lambda label: label * third) for n in range(3)]
    cases += [
        replace(balls(n, drawn=lambda label: (label == 1) * third), labelled="1")
        for n in range(3, 9)
    ]
    state = BRIEF.fit(TrainingSet(scans(cases, 2), 2))
    assert not Plan.from_arrays(state).is_planar
    assert min(dices(state, balls(20)) + dices(state, balls(21))) > 0.85


def test_a_stopped_training_goes_on_to_the_same_weights():
    training, kept = TrainingSet(scans(map(balls, range(2)), 2), 2), {}
    tiny = AlignedUNet(minutes=0.001, width=8)

    def keep(name, compute):
        kept[name] = compute()
        return kept[name]

    whole = tiny.fit(replace(training, resumed=keep))
    early = dict(list(kept.items())[:3])
    resumed = tiny.fit(
        replace(training, resumed=lambda name, compute: early.get(name) or compute())
    )
    assert len(kept) > len(early)
    assert all(np.array_equal(whole[name], resumed[name]) for name in whole)
    assert all(np.isfinite(it).all() for it in whole.values())


def test_the_plan_follows_the_data():
    hearts = make_plan([survey(3, it) for it in scans(map(heart, range(4)), 3)], None, 0)
    assert (hearts.is_planar, hearts.turns, hearts.mirrors) == (True, True, True)
    assert hearts.voxel.tolist() == [8, 2, 2]
    assert hearts.is_one_piece.all()
    assert hearts.is_always_there.all()
    lacking = [heart(0), heart(1, has_rv=False)]
    assert make_plan(
        [survey(3, it) for it in scans(lacking, 3)], 1, 0
    ).is_always_there.tolist() == [False, True, True]


def test_a_left_and_a_right_structure_are_never_mirrored():
    voxels = np.zeros((40, 40, 6), np.uint8)
    voxels[5:12, 15:25, 1:5], voxels[28:35, 15:25, 1:5] = 1, 2
    label = Volume.from_array(voxels, spacing=(2, 2, 9))
    plan = make_plan([survey(2, it) for it in scans([Case("a", label, label)], 2)], 1, 0)
    assert plan.is_planar
    assert not plan.mirrors


@pytest.mark.parametrize(("gap", "length"), [(0.2, 30), (0.01, 16)])
def test_a_faint_gap_is_bridged_and_a_clear_one_parts_the_pieces(gap, length):
    chances = np.zeros((34, 9, 9, 2), np.float32)
    chances[2:32, 3:6, 3:6, 1], chances[18:21, 3:6, 3:6, 1] = 0.9, gap
    chances[..., 0] = 1 - chances[..., 1]
    rod = Volume.from_array((chances[..., 1] > 0).astype(np.uint8), spacing=1)
    plan = make_plan([survey(1, it) for it in scans([Case("a", rod, rod)], 1)], 1, 0)
    classes, removed = anatomical(plan, rod.grid, chances)
    assert classes.any(axis=(1, 2)).sum() == length
    assert ndimage.label(classes)[1] == 1
    assert chances[18:21, 4, 4, 1] == pytest.approx(gap)
    assert removed[0] == (0 if length == 30 else 11 * 9)


def test_a_lone_small_volume_gets_the_answer_that_it_would_in_a_batch():
    plan = make_plan([survey(2, it) for it in scans([balls(0)], 2)], 0.1, 0)
    network, rng = make_networks(plan, 8)[1].eval(), torch.Generator().manual_seed(0)
    greys = torch.randn(2, *(16 * network.level.stride).tolist(), 2, generator=rng)
    places = torch.randn(2, 16, 16, 16, 3, generator=rng)
    assert torch.allclose(network(greys[:1], places[:1]), network(greys, places)[:1], atol=1e-4)


def test_without_pytorch_the_error_names_both_ways_out(monkeypatch):
    monkeypatch.setattr(aligned_unet, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"asmfw\[torch\].*--recipe organ"):
        asmfw.train([heart(0), heart(1)], structures="all")
