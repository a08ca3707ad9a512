"""Rings along tubes whose axis is known, and their correspondence."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import asmfw
from asmfw_datasets.pipes import course, pipe
from asmfw_plugins.correspondence.centreline_landmarks import CentrelineLandmarks
from asmfw_plugins.shape.tpdm import TPDM

TOPOLOGY = asmfw.Centreline(60, 24)


def shape_along(axis, radius):
    vessel = asmfw.Vessel(axis[::4], np.full((len(axis[::4]), 24), radius))
    return asmfw.Shape(TOPOLOGY.landmarks(vessel), TOPOLOGY)


@settings(max_examples=4)
@given(st.sampled_from(["helical", "U-shaped"]), st.floats(4, 12), st.floats(-3, 3))
def test_landmarks_give_back_their_vessel(form, radius, turn):
    shape = shape_along(course(form, turn=(turn, 0.3, 0)), radius)
    for it in (shape, shape.mirrored()):
        found = it.topology.measures(it.points)
        assert found["length_mm"] == pytest.approx(200, rel=0.01)
        assert found["max_diameter_mm"] == pytest.approx(2 * radius, abs=0.25)
        assert it.volume == pytest.approx(200 * np.pi * radius**2, rel=0.025)
        assert np.abs(it.topology.evened(it.points) - it.points).max() < 0.15 * radius


def test_rings_do_not_cross_in_a_bend_tighter_than_the_vessel():
    s = np.linspace(-40, 40, 321)
    angle = np.clip(s / 6, -np.pi / 4, np.pi / 4)
    elbow = np.exp(1j * angle) * (6 + 1j * (s - 6 * angle))
    rings = TOPOLOGY.rings(shape_along(np.c_[elbow.real, 0 * s, elbow.imag], 9).points)
    ahead = np.diff(rings.mean(axis=1), axis=0)[:, None]
    assert np.vecdot(np.diff(rings, axis=0), ahead).min() > 0


def test_a_bend_is_no_change_of_section():
    shapes = [shape_along(course(form), 8) for form in ("tilted", "U-shaped")]
    straight = [TOPOLOGY.straightened(it.points, shapes[0].points) for it in shapes]
    assert straight[1] == pytest.approx(straight[0], abs=0.01)
    wider = shape_along(course("U-shaped"), 10)
    assert len(TPDM().fit([shapes[0], wider]).variances) == 2


def test_correspondence_follows_the_arch_and_not_the_ends():
    axis, radii = course("U-shaped"), np.linspace(11, 8, 801)
    pieces = np.s_[:], np.s_[130:], np.s_[:680], np.s_[60:740]
    masks = [pipe(axis[it], radii[it], 2) for it in pieces]
    labels = [SimpleNamespace(id="", drawn=lambda mask=mask: mask) for mask in masks]
    method = CentrelineLandmarks(rings=20)
    found = method.fit(labels[:3], asmfw.serial_map, None)
    shapes = [*found.shapes, *method.extend(found.state, labels[3:], asmfw.serial_map)]
    for shape in shapes:
        assert np.linalg.norm(shape.points - shapes[0].points, axis=1).max() < 3
        ends = shape.topology.rings(shape.points).mean(axis=1)[[0, -1]]
        assert ends[ends[:, 1].argsort()] == pytest.approx(axis[[130, 680]], abs=4)
